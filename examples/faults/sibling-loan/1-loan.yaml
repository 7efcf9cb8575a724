# The shares add up to 40 GPUs, but a node is out for repair and 32 are left.
# vision-eval runs 24, of which 16 are a loan from its idle sibling, so vision as a whole is within its share.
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
apiVersion: v1
kind: Node
metadata: {name: gpu-3}
status:
  allocatable: {cpu: "96", memory: 768Gi, nvidia.com/gpu: "8", pods: "110"}
---
apiVersion: v1
kind: Node
metadata: {name: gpu-4}
status:
  allocatable: {cpu: "96", memory: 768Gi, nvidia.com/gpu: "8", pods: "110"}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: vision}
spec:
  deserved: {nvidia.com/gpu: "24"}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: vision-train}
spec:
  parent: vision
  deserved: {nvidia.com/gpu: "16"}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: vision-eval}
spec:
  parent: vision
  deserved: {nvidia.com/gpu: "8"}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: speech}
spec:
  deserved: {nvidia.com/gpu: "16"}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: benchmark, namespace: default}
spec:
  schedulerName: pumice
  queue: vision-eval
  minAvailable: 1
  tasks:
  - name: worker
    replicas: 3
    template:
      spec:
        restartPolicy: OnFailure
        containers:
        - name: main
          image: pause
          resources:
            limits: {nvidia.com/gpu: "8"}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: transcribe, namespace: default}
spec:
  schedulerName: pumice
  queue: speech
  minAvailable: 1
  tasks:
  - name: worker
    replicas: 1
    template:
      spec:
        restartPolicy: OnFailure
        containers:
        - name: main
          image: pause
          resources:
            limits: {nvidia.com/gpu: "8"}
