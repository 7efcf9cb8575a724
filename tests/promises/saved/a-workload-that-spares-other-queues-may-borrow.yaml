conf:
  actions: enqueue, allocate
  configurations:
  - name: enqueue
    arguments: {}
  tiers:
  - plugins:
    - {name: capacity}
steps:
- objects:
  - apiVersion: kueue.x-k8s.io/v1beta2
    kind: ResourceFlavor
    metadata: {name: plain}
  - apiVersion: kueue.x-k8s.io/v1beta2
    kind: WorkloadPriorityClass
    metadata: {name: p0}
    value: 0
  - apiVersion: kueue.x-k8s.io/v1beta2
    kind: WorkloadPriorityClass
    metadata: {name: p2}
    value: 2
  - apiVersion: kueue.x-k8s.io/v1beta2
    kind: Cohort
    metadata: {name: all}
    spec:
      resourceGroups:
      - coveredResources: [cpu]
        flavors:
        - name: plain
          resources:
          - {name: cpu, nominalQuota: 4}
  - apiVersion: kueue.x-k8s.io/v1beta2
    kind: ClusterQueue
    metadata: {name: cq0}
    spec:
      queueingStrategy: StrictFIFO
      namespaceSelector: {}
      preemption: {withinClusterQueue: LowerOrNewerEqualPriority, reclaimWithinCohort: Any}
      resourceGroups:
      - coveredResources: [cpu]
        flavors:
        - name: plain
          resources:
          - {name: cpu, nominalQuota: 3}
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
      namespaceSelector: {}
      preemption: {withinClusterQueue: LowerOrNewerEqualPriority, reclaimWithinCohort: Any}
      resourceGroups:
      - coveredResources: [cpu]
        flavors:
        - name: plain
          resources:
          - {name: cpu, nominalQuota: 3}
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
      name: w1-0
      annotations: {pumice.dev/run-time: 46s}
    spec:
      queueName: cq1
      priority: 2
      podSets:
      - name: main
        count: 3
        template:
          spec:
            containers:
            - name: main
              image: pause
              resources:
                requests: {cpu: '1'}
            restartPolicy: Never
  - apiVersion: batch/v1
    kind: Job
    metadata:
      name: w1-1
      labels: {kueue.x-k8s.io/queue-name: cq1, kueue.x-k8s.io/priority-class: p2}
      annotations: {pumice.dev/run-time: 45s}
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
          restartPolicy: Never
  seconds: 10
  restart: false
  faults: []
- objects:
  - apiVersion: batch/v1
    kind: Job
    metadata:
      name: w2-0
      labels: {kueue.x-k8s.io/queue-name: cq1, kueue.x-k8s.io/priority-class: p0}
      annotations: {pumice.dev/run-time: 52s}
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
          restartPolicy: Never
  seconds: 10
  restart: false
  faults: []
- objects:
  - apiVersion: kueue.x-k8s.io/v1beta2
    kind: Workload
    metadata:
      name: w4-0
      annotations: {pumice.dev/run-time: 26s}
    spec:
      queueName: cq0
      priority: 1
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
      name: w4-1
      annotations: {pumice.dev/run-time: 39s}
    spec:
      queueName: cq0
      priority: 0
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
  seconds: 10
  restart: false
  faults: []
- objects:
  - apiVersion: batch/v1
    kind: Job
    metadata:
      name: w5-0
      labels: {kueue.x-k8s.io/queue-name: cq0, kueue.x-k8s.io/priority-class: p2}
      annotations: {pumice.dev/run-time: 59s}
    spec:
      suspend: true
      parallelism: 3
      completions: 3
      template:
        spec:
          containers:
          - name: main
            image: pause
            resources:
              requests: {cpu: '1'}
          restartPolicy: Never
  seconds: 100
  restart: false
  faults: []
