# Rendered from deploy/chart by deploy/render.sh. CRDs are in deploy/crds, so that deleting this keeps them.
---
# Source: pumice/templates/deployment.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: pumice
  namespace: "pumice-system"
  labels:
    app.kubernetes.io/name: pumice
    app.kubernetes.io/instance: "pumice"
    app.kubernetes.io/version: "0.1.0"
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: pumice
      app.kubernetes.io/instance: "pumice"
---
# Source: pumice/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: pumice
  namespace: "pumice-system"
  labels:
    app.kubernetes.io/name: pumice
    app.kubernetes.io/instance: "pumice"
    app.kubernetes.io/version: "0.1.0"
---
# Source: pumice/templates/webhooks-certificate.yaml
# Pumice fills this one. It is here so that uninstalling removes it.
apiVersion: v1
kind: Secret
metadata:
  name: pumice-webhooks
  namespace: "pumice-system"
  labels:
    app.kubernetes.io/name: pumice
    app.kubernetes.io/instance: "pumice"
    app.kubernetes.io/version: "0.1.0"
---
# Source: pumice/templates/configmaps.yaml
# Pumice fills this one. It is here so that uninstalling removes it.
apiVersion: v1
kind: ConfigMap
metadata:
  name: pumice-last-good
  namespace: "pumice-system"
  labels:
    app.kubernetes.io/name: pumice
    app.kubernetes.io/instance: "pumice"
    app.kubernetes.io/version: "0.1.0"
---
# Source: pumice/templates/configmaps.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: pumice
  namespace: "pumice-system"
  labels:
    app.kubernetes.io/name: pumice
    app.kubernetes.io/instance: "pumice"
    app.kubernetes.io/version: "0.1.0"
data:
  scheduler.conf: |
    # What Pumice runs without --scheduler-conf. docs/configuration.md explains every key.
    actions: "enqueue, allocate, backfill, reclaim, preempt"
    configurations:
    - name: preempt
      arguments:
        allowWholeBundle: true  # a whole gang may give way to a job of higher priority
    tiers:
    - plugins:
      - name: priority
      - name: gang
      - name: conformance
      - name: pdb
      - name: cdp
      - name: min-runtime
    - plugins:
      - name: drf
        enablePreemptable: false  # jobs of equal priority leave each other alone
      - name: predicates
      - name: capacity
        enableHierarchy: true
      - name: nodeorder
        arguments:
          accelerators.keepFree: true  # do not spread pods with accelerators, and keep other pods off their nodes
      - name: binpack
        arguments:
          binpack.accelerators: 1000  # against 1 each for CPU and memory
      - name: network-topology-aware
---
# Source: pumice/templates/metrics-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "pumice-system:pumice:metrics-reader"
  labels:
    app.kubernetes.io/name: pumice
    app.kubernetes.io/instance: "pumice"
    app.kubernetes.io/version: "0.1.0"
rules:
- {nonResourceURLs: [/metrics], verbs: [get]}
---
# Source: pumice/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "pumice-system:pumice"
  labels:
    app.kubernetes.io/name: pumice
    app.kubernetes.io/instance: "pumice"
    app.kubernetes.io/version: "0.1.0"
rules:
# Scheduling, with every built-in plugin.
- {apiGroups: [""], resources: [events], verbs: [create, patch]}
- {apiGroups: [""], resources: [namespaces, nodes, resourcequotas], verbs: [list, watch]}
- {apiGroups: [""], resources: [persistentvolumeclaims, persistentvolumes], verbs: [list, patch, watch]}
- {apiGroups: [""], resources: [pods], verbs: [delete, list, patch, watch]}
- {apiGroups: [""], resources: [pods/binding], verbs: [create]}
- {apiGroups: [""], resources: [pods/status], verbs: [patch]}
- {apiGroups: [apps], resources: [daemonsets, replicasets, statefulsets], verbs: [list, watch]}
- {apiGroups: [batch, batch.volcano.sh], resources: [jobs], verbs: [list, watch]}
- {apiGroups: [custom.metrics.k8s.io], resources: [nodes/node_cpu_usage_avg, nodes/node_memory_usage_avg], verbs: [get]}
- {apiGroups: [nodeinfo.volcano.sh], resources: [numatopologies], verbs: [list, watch]}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
- {apiGroups: [resource.k8s.io], resources: [deviceclasses, devicetaintrules, resourceslices], verbs: [list, watch]}
- {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [create, list, patch, watch]}
- {apiGroups: [resource.k8s.io], resources: [resourceclaims/binding, resourceclaims/status], verbs: [patch]}
- {apiGroups: [scheduling.k8s.io], resources: [podgroups, priorityclasses], verbs: [list, watch]}
- {apiGroups: [scheduling.k8s.io], resources: [podgroups/status], verbs: [patch]}
- {apiGroups: [scheduling.volcano.sh], resources: [podgroups], verbs: [list, patch, watch]}
- {apiGroups: [scheduling.volcano.sh], resources: [queues], verbs: [list, watch]}
- {apiGroups: [scheduling.volcano.sh], resources: [queues/status], verbs: [patch]}
- {apiGroups: [storage.k8s.io], resources: [csidrivers, csinodes, csistoragecapacities, storageclasses], verbs: [list, watch]}
- {apiGroups: [topology.volcano.sh], resources: [hypernodes], verbs: [list, watch]}
# Standing in for Kueue.
- {apiGroups: [""], resources: [limitranges], verbs: [list, watch]}
- {apiGroups: [""], resources: [podtemplates], verbs: [create, delete, list, watch]}
- {apiGroups: [autoscaling.x-k8s.io], resources: [provisioningrequests], verbs: [create, delete, list, watch]}
- {apiGroups: [apps], resources: [deployments], verbs: [list, watch]}
# Jobs are deleted only under objectRetentionPolicies.
- {apiGroups: [batch], resources: [jobs], verbs: [delete, patch]}
- {apiGroups: [batch], resources: [jobs/status], verbs: [patch]}
- {apiGroups: [jobset.x-k8s.io], resources: [jobsets], verbs: [delete, list, patch, watch]}
- {apiGroups: [kubeflow.org], resources: [jaxjobs, mpijobs, paddlejobs, pytorchjobs, tfjobs, xgboostjobs], verbs: [delete, list, patch, watch]}
- {apiGroups: [kueue.x-k8s.io], resources: [admissionchecks, clusterqueues, resourceflavors, topologies], verbs: [list, patch, watch]}
- {apiGroups: [kueue.x-k8s.io], resources: [admissionchecks/status, clusterqueues/status, cohorts/status, localqueues/status, workloads/status], verbs: [patch]}
- {apiGroups: [kueue.x-k8s.io], resources: [cohorts, localqueues, provisioningrequestconfigs, workloadpriorityclasses], verbs: [list, watch]}
- {apiGroups: [kueue.x-k8s.io], resources: [workloads], verbs: [create, delete, list, patch, watch]}
- {apiGroups: [leaderworkerset.x-k8s.io], resources: [leaderworkersets], verbs: [list, watch]}
- {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [list, watch]}
- {apiGroups: [ray.io], resources: [rayclusters, rayjobs, rayservices], verbs: [delete, list, patch, watch]}
- {apiGroups: [resource.k8s.io], resources: [resourceclaimtemplates], verbs: [list, watch]}
- {apiGroups: [sparkoperator.k8s.io], resources: [sparkapplications], verbs: [delete, list, patch, watch]}
- {apiGroups: [trainer.kubeflow.org], resources: [clustertrainingruntimes, trainingruntimes], verbs: [list, watch]}
- {apiGroups: [trainer.kubeflow.org], resources: [trainjobs], verbs: [delete, list, patch, watch]}
- {apiGroups: [workload.codeflare.dev], resources: [appwrappers], verbs: [delete, list, patch, watch]}
# Some clusters ask for these of whoever gives an object such an owner.
- {apiGroups: [""], resources: [pods/finalizers], verbs: [update]}
- {apiGroups: [apps], resources: [statefulsets/finalizers], verbs: [update]}
- {apiGroups: [batch], resources: [jobs/finalizers], verbs: [update]}
- {apiGroups: [jobset.x-k8s.io], resources: [jobsets/finalizers], verbs: [update]}
- {apiGroups: [kubeflow.org], resources: [jaxjobs/finalizers, mpijobs/finalizers, paddlejobs/finalizers, pytorchjobs/finalizers, tfjobs/finalizers, xgboostjobs/finalizers], verbs: [update]}
- {apiGroups: [kueue.x-k8s.io], resources: [workloads/finalizers], verbs: [update]}
- {apiGroups: [leaderworkerset.x-k8s.io], resources: [leaderworkersets/finalizers], verbs: [update]}
- {apiGroups: [ray.io], resources: [rayclusters/finalizers, rayjobs/finalizers, rayservices/finalizers], verbs: [update]}
- {apiGroups: [sparkoperator.k8s.io], resources: [sparkapplications/finalizers], verbs: [update]}
- {apiGroups: [trainer.kubeflow.org], resources: [trainjobs/finalizers], verbs: [update]}
- {apiGroups: [workload.codeflare.dev], resources: [appwrappers/finalizers], verbs: [update]}
# Standing in for Volcano's controllers.
- {apiGroups: [""], resources: [configmaps, secrets, services], verbs: [create, delete, list, patch, watch]}
- {apiGroups: [""], resources: [persistentvolumeclaims, pods], verbs: [create]}
- {apiGroups: [batch.volcano.sh], resources: [cronjobs], verbs: [list, watch]}
- {apiGroups: [batch.volcano.sh], resources: [jobs], verbs: [create, delete]}
- {apiGroups: [batch.volcano.sh], resources: [cronjobs/status, jobs/status], verbs: [patch]}
- {apiGroups: [bus.volcano.sh], resources: [commands], verbs: [delete, list, watch]}
- {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [create, delete, list, patch, watch]}
- {apiGroups: [scheduling.volcano.sh], resources: [podgroups], verbs: [create, delete]}
- {apiGroups: [scheduling.volcano.sh], resources: [queues], verbs: [create, patch]}
# Some clusters ask for these of whoever gives an object such an owner.
- {apiGroups: [""], resources: [pods/finalizers], verbs: [update]}
- {apiGroups: [apps], resources: [daemonsets/finalizers, replicasets/finalizers, statefulsets/finalizers], verbs: [update]}
- {apiGroups: [batch, batch.volcano.sh], resources: [jobs/finalizers], verbs: [update]}
- {apiGroups: [batch.volcano.sh], resources: [cronjobs/finalizers], verbs: [update]}
---
# Source: pumice/templates/user-roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "pumice-system:pumice:view"
  labels:
    app.kubernetes.io/name: pumice
    app.kubernetes.io/instance: "pumice"
    app.kubernetes.io/version: "0.1.0"
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
- {"apiGroups":["jobset.x-k8s.io"],"resources":["jobsets"],"verbs":["get","list","watch"]}
- {"apiGroups":["kubeflow.org"],"resources":["jaxjobs","mpijobs","paddlejobs","pytorchjobs","tfjobs","xgboostjobs"],"verbs":["get","list","watch"]}
- {"apiGroups":["kueue.x-k8s.io"],"resources":["localqueues","localqueues/status","workloads","workloads/status"],"verbs":["get","list","watch"]}
- {"apiGroups":["leaderworkerset.x-k8s.io"],"resources":["leaderworkersets"],"verbs":["get","list","watch"]}
- {"apiGroups":["ray.io"],"resources":["rayclusters","rayjobs","rayservices"],"verbs":["get","list","watch"]}
- {"apiGroups":["sparkoperator.k8s.io"],"resources":["sparkapplications"],"verbs":["get","list","watch"]}
- {"apiGroups":["trainer.kubeflow.org"],"resources":["trainjobs"],"verbs":["get","list","watch"]}
- {"apiGroups":["workload.codeflare.dev"],"resources":["appwrappers"],"verbs":["get","list","watch"]}
- {"apiGroups":["batch.volcano.sh"],"resources":["cronjobs","cronjobs/status","jobs","jobs/status"],"verbs":["get","list","watch"]}
- {"apiGroups":["scheduling.volcano.sh"],"resources":["podgroups"],"verbs":["get","list","watch"]}
---
# Source: pumice/templates/user-roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "pumice-system:pumice:edit"
  labels:
    app.kubernetes.io/name: pumice
    app.kubernetes.io/instance: "pumice"
    app.kubernetes.io/version: "0.1.0"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
- {"apiGroups":["batch.volcano.sh"],"resources":["cronjobs","jobs"],"verbs":["create","delete","deletecollection","patch","update"]}
- {"apiGroups":["scheduling.volcano.sh"],"resources":["podgroups"],"verbs":["create","delete","deletecollection","patch","update"]}
---
# Source: pumice/templates/user-roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "pumice-system:pumice:admin"
  labels:
    app.kubernetes.io/name: pumice
    app.kubernetes.io/instance: "pumice"
    app.kubernetes.io/version: "0.1.0"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
- {"apiGroups":["kueue.x-k8s.io"],"resources":["clusterqueues","cohorts","resourceflavors","topologies"],"verbs":["get","list","watch"]}
- {"apiGroups":["scheduling.volcano.sh"],"resources":["queues"],"verbs":["get","list","watch"]}
---
# Source: pumice/templates/webhooks-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "pumice-system:pumice-webhooks"
  labels:
    app.kubernetes.io/name: pumice
    app.kubernetes.io/instance: "pumice"
    app.kubernetes.io/version: "0.1.0"
rules:
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
  resourceNames: [pumice-webhooks.pumice-system]
  verbs: [get, list, patch, watch]
---
# Source: pumice/templates/metrics-rbac.yaml
# Lets Pumice ask the API server whose token a scrape has, and what that may do.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "pumice-system:pumice:auth-delegator"
  labels:
    app.kubernetes.io/name: pumice
    app.kubernetes.io/instance: "pumice"
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:auth-delegator"}
subjects:
- kind: ServiceAccount
  name: pumice
  namespace: "pumice-system"
---
# Source: pumice/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "pumice-system:pumice"
  labels:
    app.kubernetes.io/name: pumice
    app.kubernetes.io/instance: "pumice"
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "pumice-system:pumice"}
subjects:
- kind: ServiceAccount
  name: pumice
  namespace: "pumice-system"
---
# Source: pumice/templates/rbac.yaml
# To see whether a pod's owner, of whatever kind, names a queue in vain. The role has no Secrets.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "pumice-system:pumice:owners"
  labels:
    app.kubernetes.io/name: pumice
    app.kubernetes.io/instance: "pumice"
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}
subjects:
- kind: ServiceAccount
  name: pumice
  namespace: "pumice-system"
---
# Source: pumice/templates/webhooks-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "pumice-system:pumice-webhooks"
  labels:
    app.kubernetes.io/name: pumice
    app.kubernetes.io/instance: "pumice"
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "pumice-system:pumice-webhooks"}
subjects:
- kind: ServiceAccount
  name: pumice
  namespace: "pumice-system"
---
# Source: pumice/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: pumice-conf
  namespace: "pumice-system"
  labels:
    app.kubernetes.io/name: pumice
    app.kubernetes.io/instance: "pumice"
    app.kubernetes.io/version: "0.1.0"
rules:
- {apiGroups: [""], resources: [configmaps], resourceNames: ["pumice"], verbs: [list, watch]}
- {apiGroups: [""], resources: [configmaps], resourceNames: ["pumice-last-good"], verbs: [create, get, patch]}
- {apiGroups: [""], resources: [configmaps], resourceNames: ["pumice-state"], verbs: [create, get, patch]}
---
# Source: pumice/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: pumice-lease
  namespace: "pumice-system"
  labels:
    app.kubernetes.io/name: pumice
    app.kubernetes.io/instance: "pumice"
    app.kubernetes.io/version: "0.1.0"
rules:
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: ["pumice"], verbs: [get, update]}
---
# Source: pumice/templates/webhooks-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: pumice-webhooks
  namespace: "pumice-system"
  labels:
    app.kubernetes.io/name: pumice
    app.kubernetes.io/instance: "pumice"
    app.kubernetes.io/version: "0.1.0"
rules:
- {apiGroups: [""], resources: [secrets], resourceNames: [pumice-webhooks], verbs: [create, get, list, patch, watch]}
---
# Source: pumice/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: pumice-conf
  namespace: "pumice-system"
  labels:
    app.kubernetes.io/name: pumice
    app.kubernetes.io/instance: "pumice"
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: pumice-conf}
subjects:
- kind: ServiceAccount
  name: pumice
  namespace: "pumice-system"
---
# Source: pumice/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: pumice-lease
  namespace: "pumice-system"
  labels:
    app.kubernetes.io/name: pumice
    app.kubernetes.io/instance: "pumice"
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: pumice-lease}
subjects:
- kind: ServiceAccount
  name: pumice
  namespace: "pumice-system"
---
# Source: pumice/templates/webhooks-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: pumice-webhooks
  namespace: "pumice-system"
  labels:
    app.kubernetes.io/name: pumice
    app.kubernetes.io/instance: "pumice"
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: pumice-webhooks}
subjects:
- kind: ServiceAccount
  name: pumice
  namespace: "pumice-system"
---
# Source: pumice/templates/service.yaml
apiVersion: v1
kind: Service
metadata:
  name: pumice
  namespace: "pumice-system"
  labels:
    app.kubernetes.io/name: pumice
    app.kubernetes.io/instance: "pumice"
    app.kubernetes.io/version: "0.1.0"
  annotations:
    prometheus.io/scrape: "true"
    prometheus.io/scheme: https
    prometheus.io/port: "8080"
spec:
  selector:
    app.kubernetes.io/name: pumice
    app.kubernetes.io/instance: "pumice"
  ports:
  - {name: metrics, port: 8080, targetPort: metrics}
---
# Source: pumice/templates/webhooks.yaml
apiVersion: v1
kind: Service
metadata:
  name: pumice-webhooks
  namespace: "pumice-system"
  labels:
    app.kubernetes.io/name: pumice
    app.kubernetes.io/instance: "pumice"
    app.kubernetes.io/version: "0.1.0"
spec:
  selector:
    app.kubernetes.io/name: pumice
    app.kubernetes.io/instance: "pumice"
  ports:
  - {name: webhooks, port: 9443, targetPort: webhooks}
---
# Source: pumice/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: pumice
  namespace: "pumice-system"
  labels:
    app.kubernetes.io/name: pumice
    app.kubernetes.io/instance: "pumice"
    app.kubernetes.io/version: "0.1.0"
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: pumice
      app.kubernetes.io/instance: "pumice"
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: pumice
        app.kubernetes.io/name: pumice
        app.kubernetes.io/version: 0.1.0
    spec:
      serviceAccountName: pumice
      securityContext:
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
      - topologyKey: kubernetes.io/hostname
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels:
            app.kubernetes.io/name: pumice
            app.kubernetes.io/instance: "pumice"
      priorityClassName: system-cluster-critical
      containers:
      - name: pumice
        image: "pumice:0.1.0"
        imagePullPolicy: IfNotPresent
        args:
        - run
        - --scheduler-name=pumice
        - --scheduler-name=volcano
        - --controllers=kueue
        - --controllers=volcano
        - --scheduler-configmap=pumice-system/pumice
        - --leader-elect
        - --leader-elect-resource-namespace=pumice-system
        - --leader-elect-resource-name=pumice
        - --enable-healthz
        - --healthz-address=:11251
        - --enable-metrics
        - --listen-address=:8080
        - --metrics-secure
        - --enable-webhooks
        - --webhook-address=:9443
        - --webhook-service=pumice-system/pumice-webhooks
        - --log-format=json
        ports:
        - {name: health, containerPort: 11251}
        - {name: metrics, containerPort: 8080}
        - {name: webhooks, containerPort: 9443}
        livenessProbe:
          httpGet: {path: /healthz, port: health}
          timeoutSeconds: 5
          failureThreshold: 9
        readinessProbe:
          httpGet: {path: /readyz, port: health}
          timeoutSeconds: 5
          periodSeconds: 5
        resources:
          requests:
            cpu: 500m
            memory: 1408Mi
        securityContext:
          readOnlyRootFilesystem: true
          allowPrivilegeEscalation: false
          capabilities: {drop: [ALL]}
        volumeMounts:
        - {name: tmp, mountPath: /tmp}
      volumes:
      - {name: tmp, emptyDir: {medium: Memory, sizeLimit: 64Mi}}
---
# Source: pumice/templates/webhooks.yaml
# Pumice fills in the caBundle, and the rules of the `operators` webhooks: one for each kind of job that it serves.
# Only the two `queued` webhooks refuse anything while Pumice is down: what has a queue label and could start at once.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: pumice-webhooks.pumice-system
  labels:
    app.kubernetes.io/name: pumice
    app.kubernetes.io/instance: "pumice"
    app.kubernetes.io/version: "0.1.0"
webhooks:
- name: defaults.pumice.dev
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Ignore
  timeoutSeconds: 3
  reinvocationPolicy: IfNeeded
  clientConfig:
    service:
      namespace: "pumice-system"
      name: pumice-webhooks
      port: 9443
      path: /mutate
  namespaceSelector:
    matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, "pumice-system"]}
  matchConditions:
  - name: not-from-pumice
    expression: request.userInfo.username != "system:serviceaccount:pumice-system:pumice"
  rules:
  - {apiGroups: [batch.volcano.sh], apiVersions: [v1alpha1], resources: [jobs], operations: [CREATE, UPDATE]}
  - {apiGroups: [scheduling.volcano.sh], apiVersions: [v1beta1], resources: [queues], operations: [CREATE]}
  - {apiGroups: [kueue.x-k8s.io], apiVersions: [v1beta2, v1beta1], resources: [clusterqueues, resourceflavors], operations: [CREATE]}
- name: built-in.any.pumice.dev
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Ignore
  timeoutSeconds: 3
  reinvocationPolicy: IfNeeded
  clientConfig:
    service:
      namespace: "pumice-system"
      name: pumice-webhooks
      port: 9443
      path: /mutate
  namespaceSelector:
    matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, "pumice-system"]}
  matchConditions:
  - name: not-from-pumice
    expression: request.userInfo.username != "system:serviceaccount:pumice-system:pumice"
  rules:
  - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  - {apiGroups: [batch], apiVersions: [v1], resources: [jobs], operations: [CREATE]}
  - {apiGroups: [apps], apiVersions: [v1], resources: [deployments, statefulsets], operations: [CREATE, UPDATE]}
- name: operators.any.pumice.dev
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Ignore
  timeoutSeconds: 3
  reinvocationPolicy: IfNeeded
  clientConfig:
    service:
      namespace: "pumice-system"
      name: pumice-webhooks
      port: 9443
      path: /mutate
  namespaceSelector:
    matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, "pumice-system"]}
  matchConditions:
  - name: not-from-pumice
    expression: request.userInfo.username != "system:serviceaccount:pumice-system:pumice"
- name: built-in.queued.pumice.dev
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Fail
  timeoutSeconds: 10
  reinvocationPolicy: IfNeeded
  clientConfig:
    service:
      namespace: "pumice-system"
      name: pumice-webhooks
      port: 9443
      path: /mutate
  namespaceSelector:
    matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, "pumice-system"]}
  objectSelector:
    matchExpressions:
    - {key: kueue.x-k8s.io/queue-name, operator: Exists}
  matchConditions:
  - name: could-start-without-quota
    expression: >-
      !(has(object.spec) && (
        (has(object.spec.suspend) && object.spec.suspend == true) ||
        (has(object.spec.schedulingGates) && object.spec.schedulingGates.exists(gate, gate.name == "kueue.x-k8s.io/admission"))
      ))
  - name: is-new-or-changes-its-pods
    expression: >-
      oldObject == null || object.spec != oldObject.spec ||
      has(object.metadata.labels) && "kueue.x-k8s.io/queue-name" in object.metadata.labels &&
      !(has(oldObject.metadata.labels) && "kueue.x-k8s.io/queue-name" in oldObject.metadata.labels)
  rules:
  - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  - {apiGroups: [batch], apiVersions: [v1], resources: [jobs], operations: [CREATE]}
  - {apiGroups: [apps], apiVersions: [v1], resources: [deployments, statefulsets], operations: [CREATE, UPDATE]}
- name: operators.queued.pumice.dev
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Fail
  timeoutSeconds: 10
  reinvocationPolicy: IfNeeded
  clientConfig:
    service:
      namespace: "pumice-system"
      name: pumice-webhooks
      port: 9443
      path: /mutate
  namespaceSelector:
    matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, "pumice-system"]}
  objectSelector:
    matchExpressions:
    - {key: kueue.x-k8s.io/queue-name, operator: Exists}
  matchConditions:
  - name: could-start-without-quota
    expression: >-
      !(has(object.spec) && (
        (has(object.spec.suspend) && object.spec.suspend == true) ||
        (has(object.spec.schedulingGates) && object.spec.schedulingGates.exists(gate, gate.name == "kueue.x-k8s.io/admission"))
      ))
  - name: is-new-or-changes-its-pods
    expression: >-
      oldObject == null || object.spec != oldObject.spec ||
      has(object.metadata.labels) && "kueue.x-k8s.io/queue-name" in object.metadata.labels &&
      !(has(oldObject.metadata.labels) && "kueue.x-k8s.io/queue-name" in oldObject.metadata.labels)
---
# Source: pumice/templates/webhooks.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: pumice-webhooks.pumice-system
  labels:
    app.kubernetes.io/name: pumice
    app.kubernetes.io/instance: "pumice"
    app.kubernetes.io/version: "0.1.0"
webhooks:
- name: checks.pumice.dev
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Ignore
  timeoutSeconds: 3
  clientConfig:
    service:
      namespace: "pumice-system"
      name: pumice-webhooks
      port: 9443
      path: /validate
  namespaceSelector:
    matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, "pumice-system"]}
  matchConditions:
  - name: not-from-pumice
    expression: request.userInfo.username != "system:serviceaccount:pumice-system:pumice"
  rules:
  - {apiGroups: [batch.volcano.sh], apiVersions: [v1alpha1], resources: [cronjobs, jobs], operations: [CREATE, UPDATE]}
  - {apiGroups: [scheduling.volcano.sh], apiVersions: [v1beta1], resources: [podgroups], operations: [CREATE, UPDATE]}
  - {apiGroups: [scheduling.volcano.sh], apiVersions: [v1beta1], resources: [queues], operations: [CREATE, UPDATE, DELETE]}
  - {apiGroups: [topology.volcano.sh], apiVersions: [v1alpha1], resources: [hypernodes], operations: [CREATE, UPDATE]}
  - apiGroups: [kueue.x-k8s.io]
    apiVersions: [v1beta2, v1beta1]
    resources: [clusterqueues, cohorts, localqueues, resourceflavors, workloads, workloads/status]
    operations: [CREATE, UPDATE]
- name: built-in.checks.pumice.dev
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Ignore
  timeoutSeconds: 3
  clientConfig:
    service:
      namespace: "pumice-system"
      name: pumice-webhooks
      port: 9443
      path: /validate
  namespaceSelector:
    matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, "pumice-system"]}
  objectSelector:
    matchExpressions:
    - {key: kueue.x-k8s.io/queue-name, operator: Exists}
  matchConditions:
  - name: not-from-pumice
    expression: request.userInfo.username != "system:serviceaccount:pumice-system:pumice"
  rules:
  - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE, UPDATE]}
  - {apiGroups: [batch], apiVersions: [v1], resources: [jobs], operations: [CREATE, UPDATE]}
  - {apiGroups: [apps], apiVersions: [v1], resources: [deployments, statefulsets], operations: [CREATE, UPDATE]}
- name: operators.checks.pumice.dev
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Ignore
  timeoutSeconds: 3
  clientConfig:
    service:
      namespace: "pumice-system"
      name: pumice-webhooks
      port: 9443
      path: /validate
  namespaceSelector:
    matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, "pumice-system"]}
  objectSelector:
    matchExpressions:
    - {key: kueue.x-k8s.io/queue-name, operator: Exists}
  matchConditions:
  - name: not-from-pumice
    expression: request.userInfo.username != "system:serviceaccount:pumice-system:pumice"
