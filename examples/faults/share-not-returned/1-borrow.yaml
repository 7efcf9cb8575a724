# Two queues deserve 16 of 32 GPUs each. While serving is idle, research's sweep takes all 32.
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
metadata: {name: research}
spec:
  deserved: {nvidia.com/gpu: "16"}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: serving}
spec:
  deserved: {nvidia.com/gpu: "16"}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: sweep, namespace: default}
spec:
  schedulerName: pumice
  queue: research
  minAvailable: 1
  tasks:
  - name: worker
    replicas: 8
    template:
      spec:
        restartPolicy: OnFailure
        containers:
        - name: main
          image: pause
          resources:
            limits: {nvidia.com/gpu: "4"}
