# A job of low priority arrives in the same queue. It has the smaller share, and still it waits.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: ablation, namespace: default}
spec:
  schedulerName: pumice
  priorityClassName: experiment
  minAvailable: 2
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
            limits: {nvidia.com/gpu: "2"}
