# It needs a whole rack, and clears the one where that costs least.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: urgent}
spec:
  priorityClassName: urgent
  networkTopology: {highestTierName: rack}
  tasks:
  - name: worker
    replicas: 2
    template:
      spec:
        restartPolicy: Never
        containers:
        - name: trainer
          image: example.com/trainer
          resources: {limits: {nvidia.com/gpu: 8}}
