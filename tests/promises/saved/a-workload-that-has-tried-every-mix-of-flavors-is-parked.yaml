conf:
  actions: enqueue, allocate, backfill, reclaim
  configurations:
  - name: allocate
    arguments: {gatherAfter: 60s}
  tiers:
  - plugins:
    - {name: capacity, enableHierarchy: true}
  - plugins: []
  - plugins: []
steps:
- objects:
  - apiVersion: kueue.x-k8s.io/v1beta2
    kind: ResourceFlavor
    metadata: {name: plain}
  - apiVersion: kueue.x-k8s.io/v1beta2
    kind: ResourceFlavor
    metadata: {name: spot}
  - apiVersion: kueue.x-k8s.io/v1beta2
    kind: WorkloadPriorityClass
    metadata: {name: p0}
    value: 0
  - apiVersion: kueue.x-k8s.io/v1beta2
    kind: WorkloadPriorityClass
    metadata: {name: p2}
    value: 2
  - apiVersion: kueue.x-k8s.io/v1beta2
    kind: ClusterQueue
    metadata: {name: cq0}
    spec:
      namespaceSelector: {}
      queueingStrategy: BestEffortFIFO
      preemption: {withinClusterQueue: Never, reclaimWithinCohort: LowerPriority}
      resourceGroups:
      - coveredResources: [cpu]
        flavors:
        - name: plain
          resources:
          - {name: cpu, nominalQuota: 0}
        - name: spot
          resources:
          - {name: cpu, nominalQuota: 4}
      cohortName: top
  - apiVersion: kueue.x-k8s.io/v1beta2
    kind: ClusterQueue
    metadata: {name: cq1}
    spec:
      namespaceSelector: {}
      queueingStrategy: BestEffortFIFO
      preemption:
        withinClusterQueue: LowerPriority
        reclaimWithinCohort: Any
        borrowWithinCohort: {policy: LowerPriority}
      resourceGroups:
      - coveredResources: [cpu]
        flavors:
        - name: plain
          resources:
          - {name: cpu, nominalQuota: 1, lendingLimit: 0}
        - name: spot
          resources:
          - {name: cpu, nominalQuota: 0}
      cohortName: top
  - apiVersion: kueue.x-k8s.io/v1beta2
    kind: LocalQueue
    metadata: {name: cq1}
    spec: {clusterQueue: cq1}
  - apiVersion: kueue.x-k8s.io/v1beta2
    kind: ClusterQueue
    metadata: {name: cq2}
    spec:
      namespaceSelector: {}
      queueingStrategy: BestEffortFIFO
      preemption:
        withinClusterQueue: LowerPriority
        reclaimWithinCohort: Any
        borrowWithinCohort: {policy: LowerPriority}
      resourceGroups:
      - coveredResources: [cpu]
        flavors:
        - name: plain
          resources:
          - {name: cpu, nominalQuota: 2}
        - name: spot
          resources:
          - {name: cpu, nominalQuota: 3}
      cohortName: top
  - apiVersion: kueue.x-k8s.io/v1beta2
    kind: LocalQueue
    metadata: {name: cq2}
    spec: {clusterQueue: cq2}
  - apiVersion: batch/v1
    kind: Job
    metadata:
      name: w3
      labels: {kueue.x-k8s.io/queue-name: cq2, kueue.x-k8s.io/priority-class: p2}
    spec:
      suspend: true
      parallelism: 2
      completions: 2
      template:
        spec:
          containers:
          - name: main
            image: pause
            resources:
              requests: {cpu: '1'}
          schedulerName: pumice
          restartPolicy: Never
          terminationGracePeriodSeconds: 0
  - apiVersion: batch/v1
    kind: Job
    metadata:
      name: w4
      labels: {kueue.x-k8s.io/queue-name: cq2, kueue.x-k8s.io/priority-class: p2}
    spec:
      suspend: true
      parallelism: 1
      completions: 1
      template:
        spec:
          containers:
          - name: main
            image: pause
            resources:
              requests: {cpu: '1'}
          schedulerName: pumice
          restartPolicy: Never
          terminationGracePeriodSeconds: 0
  seconds: 100
  restart: false
  faults: []
- objects:
  - apiVersion: kubeflow.org/v1
    kind: PyTorchJob
    metadata:
      name: w7
      labels: {kueue.x-k8s.io/queue-name: cq1, kueue.x-k8s.io/priority-class: p0}
    spec:
      runPolicy: {suspend: true}
      pytorchReplicaSpecs:
        Master:
          replicas: 1
          template:
            spec:
              containers:
              - name: main
                image: pause
                resources:
                  requests: {cpu: '1'}
              schedulerName: pumice
              restartPolicy: Never
              terminationGracePeriodSeconds: 0
        Worker:
          replicas: 1
          template:
            spec:
              containers:
              - name: main
                image: pause
                resources:
                  requests: {cpu: '1'}
              schedulerName: pumice
              restartPolicy: Never
              terminationGracePeriodSeconds: 30
  - apiVersion: batch/v1
    kind: Job
    metadata:
      name: w8
      labels: {kueue.x-k8s.io/queue-name: cq2, kueue.x-k8s.io/priority-class: p2}
    spec:
      suspend: true
      parallelism: 1
      completions: 1
      template:
        spec:
          containers:
          - name: main
            image: pause
            resources:
              requests: {cpu: '1'}
          schedulerName: pumice
          restartPolicy: Never
          terminationGracePeriodSeconds: 0
  seconds: 100
  restart: false
  faults: []
- objects:
  - apiVersion: kubeflow.org/v1
    kind: PyTorchJob
    metadata:
      name: w10
      labels: {kueue.x-k8s.io/queue-name: cq2, kueue.x-k8s.io/priority-class: p2}
    spec:
      runPolicy: {suspend: true}
      pytorchReplicaSpecs:
        Master:
          replicas: 1
          template:
            spec:
              containers:
              - name: main
                image: pause
                resources:
                  requests: {cpu: '3'}
              schedulerName: pumice
              restartPolicy: Never
              terminationGracePeriodSeconds: 0
        Worker:
          replicas: 1
          template:
            spec:
              containers:
              - name: main
                image: pause
                resources:
                  requests: {cpu: '2'}
              schedulerName: pumice
              restartPolicy: Never
              terminationGracePeriodSeconds: 0
  seconds: 100
  restart: false
  faults: []
- objects:
  - apiVersion: batch/v1
    kind: Job
    metadata:
      name: w11
      labels: {kueue.x-k8s.io/queue-name: cq1, kueue.x-k8s.io/priority-class: p0}
    spec:
      suspend: true
      parallelism: 1
      completions: 1
      template:
        spec:
          containers:
          - name: main
            image: pause
            resources:
              requests: {cpu: '1'}
          schedulerName: pumice
          restartPolicy: Never
          terminationGracePeriodSeconds: 0
  seconds: 100
  restart: false
  faults: []
