conf:
  actions: enqueue, allocate
  configurations:
  - name: enqueue
    arguments:
      fairSharing:
        preemptionStrategies: [LessThanInitialShare]
  tiers:
  - plugins: []
steps:
- objects:
  - apiVersion: kueue.x-k8s.io/v1beta2
    kind: ResourceFlavor
    metadata: {name: plain}
  - apiVersion: kueue.x-k8s.io/v1beta2
    kind: Cohort
    metadata: {name: all}
    spec:
      resourceGroups:
      - coveredResources: [cpu]
        flavors:
        - name: plain
          resources:
          - {name: cpu, nominalQuota: 2}
  - apiVersion: kueue.x-k8s.io/v1beta2
    kind: ClusterQueue
    metadata: {name: cq0}
    spec:
      queueingStrategy: BestEffortFIFO
      namespaceSelector: {}
      preemption: {withinClusterQueue: Never, reclaimWithinCohort: LowerPriority}
      resourceGroups:
      - coveredResources: [cpu]
        flavors:
        - name: plain
          resources:
          - {name: cpu, nominalQuota: 1}
      cohortName: all
  - apiVersion: kueue.x-k8s.io/v1beta2
    kind: LocalQueue
    metadata: {name: cq0}
    spec: {clusterQueue: cq0}
  - apiVersion: kueue.x-k8s.io/v1beta2
    kind: ClusterQueue
    metadata: {name: cq1}
    spec:
      queueingStrategy: StrictFIFO
      fairSharing: {weight: '2'}
      namespaceSelector: {}
      preemption: {withinClusterQueue: LowerPriority, reclaimWithinCohort: Any}
      resourceGroups:
      - coveredResources: [cpu]
        flavors:
        - name: plain
          resources:
          - {name: cpu, nominalQuota: 0}
      cohortName: all
  - apiVersion: kueue.x-k8s.io/v1beta2
    kind: LocalQueue
    metadata: {name: cq1}
    spec: {clusterQueue: cq1}
  seconds: 100
  restart: false
  faults: []
- objects:
  - apiVersion: kueue.x-k8s.io/v1beta2
    kind: Workload
    metadata:
      name: w0-1
      annotations: {pumice.dev/run-time: 44s}
    spec:
      queueName: cq1
      priority: 0
      podSets:
      - name: main
        count: 2
        template:
          spec:
            containers:
            - name: main
              image: pause
              resources:
                requests: {cpu: '1'}
            restartPolicy: Never
  seconds: 10
  restart: false
  faults: []
- objects:
  - apiVersion: kueue.x-k8s.io/v1beta2
    kind: Workload
    metadata:
      name: w1-0
      annotations: {pumice.dev/run-time: 27s}
    spec:
      queueName: cq1
      priority: 2
      podSets:
      - name: main
        count: 1
        template:
          spec:
            containers:
            - name: main
              image: pause
              resources:
                requests: {cpu: '1'}
            restartPolicy: Never
  - apiVersion: kueue.x-k8s.io/v1beta2
    kind: Workload
    metadata:
      name: w1-1
      annotations: {pumice.dev/run-time: 31s}
    spec:
      queueName: cq0
      priority: 2
      podSets:
      - name: main
        count: 2
        template:
          spec:
            containers:
            - name: main
              image: pause
              resources:
                requests: {cpu: '1'}
            restartPolicy: Never
  seconds: 10
  restart: false
  faults: []
