# w9 needs the quota of a service, so waiting helps it only once that has been preempted.
conf:
  actions: enqueue, allocate
  configurations:
  - name: enqueue
    arguments: {}
  tiers:
  - plugins: []
steps:
- objects:
  - apiVersion: kueue.x-k8s.io/v1beta2
    kind: ResourceFlavor
    metadata: {name: plain}
  - apiVersion: kueue.x-k8s.io/v1beta2
    kind: ClusterQueue
    metadata:
      name: cq0
      annotations: {pumice.dev/gather-after: 5s}
    spec:
      queueingStrategy: BestEffortFIFO
      namespaceSelector: {}
      preemption: {withinClusterQueue: LowerPriority, reclaimWithinCohort: Any}
      resourceGroups:
      - coveredResources: [cpu]
        flavors:
        - name: plain
          resources:
          - {name: cpu, nominalQuota: 2}
      cohortName: all
  - apiVersion: kueue.x-k8s.io/v1beta2
    kind: LocalQueue
    metadata: {name: cq0}
    spec: {clusterQueue: cq0}
  - apiVersion: kueue.x-k8s.io/v1beta2
    kind: ClusterQueue
    metadata:
      name: cq1
      annotations: {pumice.dev/gather-after: 5s}
    spec:
      queueingStrategy: BestEffortFIFO
      namespaceSelector: {}
      preemption: {withinClusterQueue: Never, reclaimWithinCohort: Any}
      resourceGroups:
      - coveredResources: [cpu]
        flavors:
        - name: plain
          resources:
          - {name: cpu, nominalQuota: 2}
      cohortName: all
  - apiVersion: kueue.x-k8s.io/v1beta2
    kind: LocalQueue
    metadata: {name: cq1}
    spec: {clusterQueue: cq1}
  - apiVersion: kueue.x-k8s.io/v1beta2
    kind: ClusterQueue
    metadata:
      name: cq2
      annotations: {pumice.dev/gather-after: 5s}
    spec:
      queueingStrategy: BestEffortFIFO
      namespaceSelector: {}
      preemption: {withinClusterQueue: Never, reclaimWithinCohort: Never}
      resourceGroups:
      - coveredResources: [cpu]
        flavors:
        - name: plain
          resources:
          - {name: cpu, nominalQuota: 2}
      cohortName: all
  - apiVersion: kueue.x-k8s.io/v1beta2
    kind: LocalQueue
    metadata: {name: cq2}
    spec: {clusterQueue: cq2}
  - apiVersion: apps/v1
    kind: Deployment
    metadata:
      name: service
      labels: {kueue.x-k8s.io/queue-name: cq1}
    spec:
      replicas: 1
      selector:
        matchLabels: {app: service}
      template:
        metadata:
          labels: {app: service}
          annotations: {}
        spec:
          containers:
          - name: main
            image: pause
            resources:
              requests: {cpu: '1'}
  - apiVersion: kueue.x-k8s.io/v1beta2
    kind: Workload
    metadata:
      name: w1
      annotations: {pumice.dev/run-time: 70s, pumice.dev/estimate: 90s}
    spec:
      queueName: cq1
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
            terminationGracePeriodSeconds: 5
  - apiVersion: kueue.x-k8s.io/v1beta2
    kind: Workload
    metadata:
      name: w2
      annotations: {pumice.dev/run-time: 25s, pumice.dev/estimate: 25s}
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
                requests: {cpu: '1'}
            restartPolicy: Never
            terminationGracePeriodSeconds: 0
  - apiVersion: kueue.x-k8s.io/v1beta2
    kind: Workload
    metadata:
      name: w3
      annotations: {pumice.dev/run-time: 70s, pumice.dev/estimate: 70s}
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
            terminationGracePeriodSeconds: 0
  - apiVersion: kueue.x-k8s.io/v1beta2
    kind: Workload
    metadata:
      name: w4
      annotations: {pumice.dev/run-time: 15s, pumice.dev/estimate: 15s}
    spec:
      queueName: cq1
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
            terminationGracePeriodSeconds: 5
  seconds: 5
  restart: false
  faults: []
- objects:
  - apiVersion: kueue.x-k8s.io/v1beta2
    kind: Workload
    metadata:
      name: w5
      annotations: {pumice.dev/run-time: 8s}
    spec:
      queueName: cq1
      priority: 1
      podSets:
      - name: main
        count: 2
        template:
          spec:
            containers:
            - name: main
              image: pause
              resources:
                requests: {cpu: '2'}
            restartPolicy: Never
            terminationGracePeriodSeconds: 5
      maximumExecutionTimeSeconds: 9
  - apiVersion: kueue.x-k8s.io/v1beta2
    kind: Workload
    metadata:
      name: w6
      annotations: {pumice.dev/run-time: 25s}
    spec:
      queueName: cq1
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
            terminationGracePeriodSeconds: 5
      maximumExecutionTimeSeconds: 26
  - apiVersion: kueue.x-k8s.io/v1beta2
    kind: Workload
    metadata:
      name: w7
      annotations: {pumice.dev/run-time: 70s, pumice.dev/estimate: 75s}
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
                requests: {cpu: '1'}
            restartPolicy: Never
            terminationGracePeriodSeconds: 5
  seconds: 10
  restart: false
  faults: []
- objects: []
  seconds: 10
  restart: false
  faults: []
- objects:
  - apiVersion: kueue.x-k8s.io/v1beta2
    kind: Workload
    metadata:
      name: w9
      annotations: {pumice.dev/run-time: 15s, pumice.dev/estimate: 35s}
    spec:
      queueName: cq1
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
                requests: {cpu: '3'}
            restartPolicy: Never
            terminationGracePeriodSeconds: 5
  - apiVersion: kueue.x-k8s.io/v1beta2
    kind: Workload
    metadata:
      name: w10
      annotations: {pumice.dev/run-time: 15s, pumice.dev/estimate: 15s}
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
                requests: {cpu: '1'}
            restartPolicy: Never
            terminationGracePeriodSeconds: 5
  seconds: 10
  restart: false
  faults: []
- objects:
  - apiVersion: kueue.x-k8s.io/v1beta2
    kind: Workload
    metadata:
      name: w11
      annotations: {pumice.dev/run-time: 8s}
    spec:
      queueName: cq0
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
            terminationGracePeriodSeconds: 5
      maximumExecutionTimeSeconds: 9
  seconds: 10
  restart: false
  faults: []
- objects:
  - apiVersion: kueue.x-k8s.io/v1beta2
    kind: Workload
    metadata:
      name: w12
      annotations: {pumice.dev/run-time: 25s, pumice.dev/estimate: 25s}
    spec:
      queueName: cq1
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
            terminationGracePeriodSeconds: 5
  seconds: 100
  restart: false
  faults: []
