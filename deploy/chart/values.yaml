# These defaults are the standalone set-up, for a cluster with neither Volcano nor Kueue. See setups/ for the others.

image:
  repository: pumice  # build it with deploy/Dockerfile
  tag: ""             # by default, the chart's appVersion; for digits only, use --set-string
  pullPolicy: IfNotPresent
imagePullSecrets: []

# One leads; the others keep their caches warm.
replicas: 2

# Pods with one of these as `schedulerName` are Pumice's. By default `pumice`, and with controllers.volcano `volcano` too.
schedulerNames: []

# Whose controllers Pumice stands in for. Never together with the real ones.
controllers:
  volcano: true
  kueue: true
# Fail to install while the real ones, or vc-scheduler for the same pods, run under their default names.
refuseRivals: true

# The admission webhooks of `controllers`: pods of any scheduler wait for quota, and invalid objects are refused.
webhooks:
  enabled: true
  # The API server must be able to reach this port of Pumice's pods.
  port: 9443
  # By default Pumice makes and rotates their certificates. cert-manager can do that instead.
  certManager:
    enabled: false
    # An issuer of yours that fills in ca.crt, such as {kind: ClusterIssuer, name: ca}. By default the chart adds one.
    issuerRef: {}

# Which of Pumice's own CRDs to install. One that exists already is left alone, and none is ever uninstalled.
# `helm template` cannot see which exist, so it renders none.
crds:
  volcano: true
  kueue: true

# Add the kinds of `controllers` to Kubernetes' roles view, edit and admin, as in files/user-rules.yaml.
userRoles: true

# With Kueue's controllers, bind Pumice to the role view, so that it can report a queue label on a kind that it does not serve.
viewOwners: true

# The scheduler conf, as text (--set-file conf=FILE); by default, conf/default.conf.
conf: ""
# Or NAMESPACE/NAME of a ConfigMap that holds one.
existingConfigMap: ""

lease:
  name: ""       # by default, the release's name
  namespace: ""  # by default, the release's namespace

# Schedule onto nodes with one of these labels only, each as KEY:VALUE.
managedNodes: []

plugins:
  # Python plugins by file name (--set-file 'plugins.files.mine\.py=mine.py').
  files: {}
  # Or any volume that holds them, such as {persistentVolumeClaim: {claimName: plugins}}.
  volume: {}
  # Containers that serve gRPC plugins on localhost. They may mount `tmp`, `plugins` and extraVolumes.
  sidecars: []
  # RBAC rules for what plugins watch or write.
  rules: []

metrics:
  enabled: true
  port: 8080
  # Metrics name every tenant's jobs, so they need HTTPS and a token that may get /metrics.
  # These ServiceAccounts, each as NAMESPACE/NAME, are given that right.
  readers: []
  # A Secret with tls.crt and tls.key, such as cert-manager's. By default, each pod signs a certificate of its own.
  certificateSecret: ""
  # Serve plain HTTP, to anyone who can reach the pod.
  insecure: false
  # For the Prometheus operator, which ignores the Service's prometheus.io annotations.
  serviceMonitor:
    enabled: false
    labels: {}
    # By default, certificateSecret's ca.crt is trusted for SERVICE.NAMESPACE.svc. Without that Secret, nothing is verified.
    tlsConfig: {}
healthPort: 11251
logFormat: json  # or text

# Added to Pumice's container, for example for a gRPC plugin's certificates.
extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

# Enough for 5,000 nodes and 20,000 pods of 13 KB. See docs/performance.md to size it for your cluster.
resources:
  requests: {cpu: 500m, memory: 1408Mi}
priorityClassName: system-cluster-critical
# Where the cluster assigns user IDs, as OpenShift does, set runAsUser and runAsGroup to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
podLabels: {}
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
