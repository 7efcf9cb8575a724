# These defaults are the standalone set-up, for a cluster with neither Volcano nor Kueue. See setups/ for the others.

image:
  repository: pumice  # build it with deploy/Dockerfile
  tag: ""             # by default, the chart's appVersion
  pullPolicy: IfNotPresent
imagePullSecrets: []

# One leads; the others keep their caches warm.
replicas: 2

# Pods with one of these as `schedulerName` are Pumice's.
schedulerNames: [pumice]

# Whose controllers Pumice stands in for. Never together with the real ones.
controllers:
  volcano: true
  kueue: true

# Which of Pumice's own CRDs to install. One that exists already is left alone, and none is ever uninstalled.
crds:
  volcano: true
  kueue: true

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
  # Containers that serve gRPC plugins on localhost.
  sidecars: []
  # RBAC rules for what plugins watch or write.
  rules: []

metrics:
  enabled: true
  port: 8080
healthPort: 11251
logFormat: json
extraArgs: []

resources:
  requests: {cpu: 500m, memory: 512Mi}
priorityClassName: system-cluster-critical
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
