# One pod is enough for this job to count as started, but its queue is owed four.
# It gets those four from the sweep. The fifth would exceed the share, and waits.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: inference, namespace: default}
spec:
  schedulerName: pumice
  queue: serving
  minAvailable: 1
  tasks:
  - name: worker
    replicas: 5
    template:
      spec:
        restartPolicy: OnFailure
        containers:
        - name: main
          image: pause
          resources:
            limits: {nvidia.com/gpu: "4"}
