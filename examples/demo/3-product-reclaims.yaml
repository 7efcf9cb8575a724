# Product takes back what `finetune` needs, and no more. `evaluate` would put product over its share, so it waits.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: finetune}
spec:
  schedulerName: pumice
  queue: product
  minAvailable: 3
  tasks:
    - name: worker
      replicas: 3
      template:
        spec:
          restartPolicy: Never
          containers:
            - {name: main, image: trainer, resources: {limits: {cpu: 16, nvidia.com/gpu: 4}}}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: evaluate}
spec:
  schedulerName: pumice
  queue: product
  minAvailable: 2
  tasks:
    - name: worker
      replicas: 2
      template:
        spec:
          restartPolicy: Never
          containers:
            - {name: main, image: trainer, resources: {limits: {cpu: 16, nvidia.com/gpu: 4}}}
