# Product is idle, so research borrows its half. `pretrain` needs both of its pods; `sweep` can run with one.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: pretrain}
spec:
  schedulerName: pumice
  queue: research
  minAvailable: 2
  tasks:
    - name: worker
      replicas: 2
      template:
        spec:
          restartPolicy: Never
          containers:
            - {name: main, image: trainer, resources: {limits: {cpu: 32, nvidia.com/gpu: 8}}}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: sweep}
spec:
  schedulerName: pumice
  queue: research
  minAvailable: 1
  tasks:
    - name: worker
      replicas: 4
      template:
        spec:
          restartPolicy: Never
          containers:
            - {name: main, image: trainer, resources: {limits: {cpu: 16, nvidia.com/gpu: 4}}}
