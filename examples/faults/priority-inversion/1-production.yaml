# An elastic job of high priority holds all 16 GPUs, with six pods above its minimum.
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
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: production}
value: 1000
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: experiment}
value: 10
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: retrain, namespace: default}
spec:
  schedulerName: pumice
  priorityClassName: production
  minAvailable: 2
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
            limits: {nvidia.com/gpu: "2"}
