# w7 is passed over in its first flavor, for quota that another Workload holds, and does not fit its second.
conf:
  actions: enqueue, allocate, backfill, reclaim, preempt
  configurations:
  - name: allocate
    arguments: {gatherAfter: 24h}
  - name: preempt
    arguments: {allowWholeBundle: true}
  - name: enqueue
    arguments: {fairSharing: true}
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
    metadata: {name: p1}
    value: 1
  - apiVersion: kueue.x-k8s.io/v1beta2
    kind: WorkloadPriorityClass
    metadata: {name: p2}
    value: 2
  - apiVersion: kueue.x-k8s.io/v1beta2
    kind: Cohort
    metadata: {name: top}
    spec:
      resourceGroups:
      - coveredResources: [cpu]
        flavors:
        - name: plain
          resources:
          - {name: cpu, nominalQuota: 1}
        - name: spot
          resources:
          - {name: cpu, nominalQuota: 1}
  - apiVersion: kueue.x-k8s.io/v1beta2
    kind: ClusterQueue
    metadata: {name: cq0}
    spec:
      namespaceSelector: {}
      queueingStrategy: BestEffortFIFO
      preemption: {withinClusterQueue: LowerPriority, reclaimWithinCohort: Any}
      resourceGroups:
      - coveredResources: [cpu]
        flavors:
        - name: plain
          resources:
          - {name: cpu, nominalQuota: 3, lendingLimit: 1}
        - name: spot
          resources:
          - {name: cpu, nominalQuota: 1}
      cohortName: top
  - apiVersion: kueue.x-k8s.io/v1beta2
    kind: ClusterQueue
    metadata: {name: cq1}
    spec:
      namespaceSelector: {}
      queueingStrategy: BestEffortFIFO
      preemption: {withinClusterQueue: Never, reclaimWithinCohort: Never}
      resourceGroups:
      - coveredResources: [cpu]
        flavors:
        - name: plain
          resources:
          - {name: cpu, nominalQuota: 2}
        - name: spot
          resources:
          - {name: cpu, nominalQuota: 2}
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
      queueingStrategy: StrictFIFO
      preemption: {withinClusterQueue: Never, reclaimWithinCohort: Any}
      resourceGroups:
      - coveredResources: [cpu]
        flavors:
        - name: plain
          resources:
          - {name: cpu, nominalQuota: 4}
        - name: spot
          resources:
          - {name: cpu, nominalQuota: 0}
      cohortName: top
  - apiVersion: kueue.x-k8s.io/v1beta2
    kind: LocalQueue
    metadata: {name: cq2}
    spec: {clusterQueue: cq2}
  - apiVersion: kueue.x-k8s.io/v1beta2
    kind: ClusterQueue
    metadata: {name: cq3}
    spec:
      namespaceSelector: {}
      queueingStrategy: BestEffortFIFO
      preemption: {withinClusterQueue: Never, reclaimWithinCohort: Any}
      fairSharing: {weight: '2'}
      resourceGroups:
      - coveredResources: [cpu]
        flavors:
        - name: plain
          resources:
          - {name: cpu, nominalQuota: 2}
        - name: spot
          resources:
          - {name: cpu, nominalQuota: 1}
      cohortName: top
  - apiVersion: kueue.x-k8s.io/v1beta2
    kind: LocalQueue
    metadata: {name: cq3}
    spec: {clusterQueue: cq3}
  - apiVersion: kueue.x-k8s.io/v1beta2
    kind: Workload
    metadata: {name: w1}
    spec:
      queueName: cq3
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
                requests: {cpu: '2'}
            restartPolicy: Never
            terminationGracePeriodSeconds: 30
  - apiVersion: batch/v1
    kind: Job
    metadata:
      name: w2
      labels: {kueue.x-k8s.io/queue-name: cq3, kueue.x-k8s.io/priority-class: p1}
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
              requests: {cpu: '3'}
          restartPolicy: Never
          terminationGracePeriodSeconds: 30
  - apiVersion: kueue.x-k8s.io/v1beta2
    kind: Workload
    metadata: {name: w3}
    spec:
      queueName: cq3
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
            terminationGracePeriodSeconds: 0
  - apiVersion: kueue.x-k8s.io/v1beta2
    kind: Workload
    metadata: {name: w4}
    spec:
      queueName: cq3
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
                requests: {cpu: '2'}
            restartPolicy: Never
            terminationGracePeriodSeconds: 0
  - apiVersion: kueue.x-k8s.io/v1beta2
    kind: Workload
    metadata: {name: w5}
    spec:
      queueName: cq3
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
                requests: {cpu: '3'}
            restartPolicy: Never
            terminationGracePeriodSeconds: 0
  - apiVersion: kueue.x-k8s.io/v1beta2
    kind: Workload
    metadata: {name: w6}
    spec:
      queueName: cq3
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
            terminationGracePeriodSeconds: 0
  - apiVersion: batch/v1
    kind: Job
    metadata:
      name: w7
      labels: {kueue.x-k8s.io/queue-name: cq3, kueue.x-k8s.io/priority-class: p0}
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
          terminationGracePeriodSeconds: 30
  seconds: 100
  restart: false
  faults: []
- objects:
  - apiVersion: kueue.x-k8s.io/v1beta2
    kind: Workload
    metadata: {name: w8}
    spec:
      queueName: cq2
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
            terminationGracePeriodSeconds: 30
  - apiVersion: kueue.x-k8s.io/v1beta2
    kind: Workload
    metadata: {name: w9}
    spec:
      queueName: cq2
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
                requests: {cpu: '3'}
            restartPolicy: Never
            terminationGracePeriodSeconds: 30
  seconds: 100
  restart: false
  faults: []
- objects:
  - apiVersion: kueue.x-k8s.io/v1beta2
    kind: Workload
    metadata: {name: w11}
    spec:
      queueName: cq1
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
                requests: {cpu: '2'}
            restartPolicy: Never
            terminationGracePeriodSeconds: 30
  - apiVersion: batch/v1
    kind: Job
    metadata:
      name: w12
      labels: {kueue.x-k8s.io/queue-name: cq1, kueue.x-k8s.io/priority-class: p1}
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
          terminationGracePeriodSeconds: 30
  - apiVersion: batch/v1
    kind: Job
    metadata:
      name: w13
      labels: {kueue.x-k8s.io/queue-name: cq1, kueue.x-k8s.io/priority-class: p2}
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
          terminationGracePeriodSeconds: 0
  - apiVersion: kueue.x-k8s.io/v1beta2
    kind: Workload
    metadata: {name: w14}
    spec:
      queueName: cq2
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
                requests: {cpu: '2'}
            restartPolicy: Never
            terminationGracePeriodSeconds: 0
  - apiVersion: batch/v1
    kind: Job
    metadata:
      name: w15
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
          restartPolicy: Never
          terminationGracePeriodSeconds: 30
  seconds: 100
  restart: false
  faults: []
- objects:
  - apiVersion: kueue.x-k8s.io/v1beta2
    kind: ClusterQueue
    metadata: {name: cq2}
    spec:
      namespaceSelector: {}
      queueingStrategy: BestEffortFIFO
      preemption: {withinClusterQueue: LowerOrNewerEqualPriority, reclaimWithinCohort: Any}
      resourceGroups:
      - coveredResources: [cpu]
        flavors:
        - name: plain
          resources:
          - {name: cpu, nominalQuota: 2}
        - name: spot
          resources:
          - {name: cpu, nominalQuota: 2}
      cohortName: top
  seconds: 100
  restart: false
  faults: []
