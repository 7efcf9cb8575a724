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
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: pumice-conf
  namespace: "volcano-system"
  labels:
    app.kubernetes.io/name: pumice
    app.kubernetes.io/instance: "pumice"
    app.kubernetes.io/version: "0.1.0"
rules:
- {apiGroups: [""], resources: [configmaps], resourceNames: ["volcano-scheduler-configmap"], verbs: [list, watch]}
- {apiGroups: [""], resources: [configmaps], resourceNames: ["volcano-scheduler-configmap-last-good"], verbs: [create, get, patch]}
- {apiGroups: [""], resources: [configmaps], resourceNames: ["volcano-scheduler-configmap-state"], verbs: [create, get, patch]}
---
# Source: pumice/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: pumice-lease
  namespace: "volcano-system"
  labels:
    app.kubernetes.io/name: pumice
    app.kubernetes.io/instance: "pumice"
    app.kubernetes.io/version: "0.1.0"
rules:
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: ["volcano"], verbs: [get, update]}
---
# Source: pumice/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: pumice-conf
  namespace: "volcano-system"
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
  namespace: "volcano-system"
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
        - --scheduler-name=volcano
        - --scheduler-configmap=volcano-system/volcano-scheduler-configmap
        - --leader-elect
        - --leader-elect-resource-namespace=volcano-system
        - --leader-elect-resource-name=volcano
        - --enable-healthz
        - --healthz-address=:11251
        - --enable-metrics
        - --listen-address=:8080
        - --metrics-secure
        - --log-format=json
        ports:
        - {name: health, containerPort: 11251}
        - {name: metrics, containerPort: 8080}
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
