# Four PyTorch pods in one rack, which start again together if one of them fails or is evicted.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: pytorch}
spec:
  plugins:
    pytorch: []
  policies:
  - {events: [PodFailed, PodEvicted], action: RestartJob}
  maxRetry: 10
  networkTopology: {highestTierName: rack}
  tasks:
  - name: master
    replicas: 1
    policies:
    - {event: TaskCompleted, action: CompleteJob}
    template: &trainer
      spec:
        restartPolicy: Never
        containers:
        - name: trainer
          image: example.com/trainer
          resources: {limits: {nvidia.com/gpu: 4}}
  - name: worker
    replicas: 3
    template: *trainer
---
# An MPI job whose launcher is created once the workers are ready, so the gang's minimum leaves it out.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: mpi}
spec:
  minAvailable: 2
  plugins:
    mpi: [--master=launcher]
  networkTopology: {mode: soft}
  tasks:
  - name: launcher
    replicas: 1
    dependsOn: {name: [worker]}
    policies:
    - {event: TaskCompleted, action: CompleteJob}
    template:
      spec:
        restartPolicy: OnFailure
        containers:
        - name: launcher
          image: example.com/solver
          command: [sh, -c, mpiexec --host "$MPI_HOST" solve]
          resources: {requests: {cpu: 1}}
  - name: worker
    replicas: 2
    template:
      spec:
        restartPolicy: OnFailure
        containers:
        - name: worker
          image: example.com/solver
          command: [/usr/sbin/sshd, -D]
          resources: {limits: {nvidia.com/gpu: 6}}
