conf:
  actions: enqueue, allocate
  configurations:
  - name: enqueue
    arguments: {}
  tiers:
  - plugins:
    - {name: gang}
    - {name: capacity}
    - {name: predicates}
    - {name: network-topology-aware}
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
    metadata: {name: p1}
    value: 1
  - apiVersion: kueue.x-k8s.io/v1beta2
    kind: WorkloadPriorityClass
    metadata: {name: p2}
    value: 2
  - apiVersion: v1
    kind: Node
    metadata: {name: n0}
    status:
      allocatable: {cpu: '3'}
  - apiVersion: v1
    kind: Node
    metadata: {name: n1}
    status:
      allocatable: {cpu: '3'}
  - apiVersion: kueue.x-k8s.io/v1beta2
    kind: ClusterQueue
    metadata:
      name: cq0
      annotations: {pumice.dev/gather-after: 5s, pumice.dev/fit-nodes: 'true'}
    spec:
      queueingStrategy: BestEffortFIFO
      namespaceSelector: {}
      preemption: {withinClusterQueue: Never, reclaimWithinCohort: Never}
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
    metadata:
      name: cq1
      annotations: {pumice.dev/gather-after: 15s, pumice.dev/fit-nodes: 'true'}
    spec:
      queueingStrategy: BestEffortFIFO
      namespaceSelector: {}
      preemption: {withinClusterQueue: Never, reclaimWithinCohort: LowerPriority}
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
  - apiVersion: batch/v1
    kind: Job
    metadata:
      name: w1
      labels: {kueue.x-k8s.io/queue-name: cq0, kueue.x-k8s.io/priority-class: p0}
      annotations: {pumice.dev/run-time: 30s, pumice.dev/estimate: 10s}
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
              requests: {cpu: '2'}
          schedulerName: pumice
          restartPolicy: Never
          terminationGracePeriodSeconds: 5
  - apiVersion: batch/v1
    kind: Job
    metadata:
      name: w2
      labels: {kueue.x-k8s.io/queue-name: cq0, kueue.x-k8s.io/priority-class: p0}
      annotations: {pumice.dev/run-time: 30s, pumice.dev/estimate: 10s}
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
              requests: {cpu: '2'}
          schedulerName: pumice
          restartPolicy: Never
          terminationGracePeriodSeconds: 5
  - apiVersion: batch/v1
    kind: Job
    metadata:
      name: w3
      labels: {kueue.x-k8s.io/queue-name: cq0, kueue.x-k8s.io/priority-class: p1}
      annotations: {pumice.dev/run-time: 70s, pumice.dev/estimate: 70s}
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
  - apiVersion: batch/v1
    kind: Job
    metadata:
      name: w4
      labels: {kueue.x-k8s.io/queue-name: cq1, kueue.x-k8s.io/priority-class: p2}
      annotations: {pumice.dev/run-time: 40s, pumice.dev/estimate: 40s}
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
  seconds: 5
  restart: false
  faults: []
- objects:
  - apiVersion: batch/v1
    kind: Job
    metadata:
      name: w5
      labels: {kueue.x-k8s.io/queue-name: cq1, kueue.x-k8s.io/priority-class: p2}
      annotations: {pumice.dev/run-time: 8s, pumice.dev/estimate: 8s}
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
              requests: {cpu: '2'}
          schedulerName: pumice
          restartPolicy: Never
          terminationGracePeriodSeconds: 5
  - apiVersion: batch/v1
    kind: Job
    metadata:
      name: w7
      labels: {kueue.x-k8s.io/queue-name: cq0, kueue.x-k8s.io/priority-class: p1}
      annotations: {pumice.dev/run-time: 200s, pumice.dev/estimate: 5s}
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
          terminationGracePeriodSeconds: 5
  seconds: 10
  restart: false
  faults: []
- objects:
  - apiVersion: batch/v1
    kind: Job
    metadata:
      name: w8
      labels: {kueue.x-k8s.io/queue-name: cq0, kueue.x-k8s.io/priority-class: p1}
      annotations: {pumice.dev/run-time: 8s, pumice.dev/estimate: 8s}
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
          terminationGracePeriodSeconds: 5
  seconds: 10
  restart: false
  faults: []
- objects:
  - apiVersion: batch/v1
    kind: Job
    metadata:
      name: w9
      labels: {kueue.x-k8s.io/queue-name: cq0, kueue.x-k8s.io/priority-class: p2}
      annotations: {pumice.dev/run-time: 200s, pumice.dev/estimate: 5s}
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
              requests: {cpu: '3'}
          schedulerName: pumice
          restartPolicy: Never
          terminationGracePeriodSeconds: 5
  seconds: 10
  restart: false
  faults: []
