# language owns 8 GPUs and runs 14, with a loan from vision.
apiVersion: v1
kind: Node
metadata: {name: gpu-1}
status:
  allocatable: {cpu: "96", memory: 768Gi, nvidia.com/gpu: "8", pods: "110"}
---
apiVersion: v1
kind: Node
metadata: {name: gpu-2}
status:
  allocatable: {cpu: "96", memory: 768Gi, nvidia.com/gpu: "8", pods: "110"}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: {name: h100}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: WorkloadPriorityClass
metadata: {name: routine}
value: 10
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: WorkloadPriorityClass
metadata: {name: deadline}
value: 100
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: language}
spec:
  cohortName: research
  namespaceSelector: {}
  resourceGroups:
  - coveredResources: [nvidia.com/gpu]
    flavors:
    - name: h100
      resources: [{name: nvidia.com/gpu, nominalQuota: 8}]
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: language, namespace: default}
spec: {clusterQueue: language}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: vision}
spec:
  cohortName: research
  namespaceSelector: {}
  resourceGroups:
  - coveredResources: [nvidia.com/gpu]
    flavors:
    - name: h100
      resources: [{name: nvidia.com/gpu, nominalQuota: 8}]
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: vision, namespace: default}
spec: {clusterQueue: vision}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: sweep
  namespace: default
  labels: {kueue.x-k8s.io/queue-name: language, kueue.x-k8s.io/priority-class: routine}
spec:
  suspend: true
  parallelism: 3
  template:
    spec:
      schedulerName: pumice
      restartPolicy: Never
      containers:
      - name: main
        image: pause
        resources:
          limits: {nvidia.com/gpu: "2"}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: pretrain
  namespace: default
  labels: {kueue.x-k8s.io/queue-name: language, kueue.x-k8s.io/priority-class: deadline}
spec:
  suspend: true
  parallelism: 4
  template:
    spec:
      schedulerName: pumice
      restartPolicy: Never
      containers:
      - name: main
        image: pause
        resources:
          limits: {nvidia.com/gpu: "2"}
