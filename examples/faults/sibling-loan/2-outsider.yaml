# speech is below its share and vision-eval is far above its own, but the loan is vision's affair. This job waits.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: dictation, namespace: default}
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
