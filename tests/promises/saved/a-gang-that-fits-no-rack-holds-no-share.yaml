conf:
  actions: enqueue, allocate, backfill, gangreclaim, gangpreempt
  configurations:
  - name: allocate
    arguments: {gatherAfter: 60s}
  tiers:
  - plugins:
    - {name: gang}
    - {name: capacity, enableHierarchy: false}
  - plugins:
    - {name: network-topology-aware}
  - plugins: []
steps:
- objects:
  - apiVersion: scheduling.k8s.io/v1
    kind: PriorityClass
    metadata: {name: priority-20}
    value: 20
  - apiVersion: v1
    kind: Node
    metadata:
      name: n0
      labels: {kubernetes.io/hostname: n0, zone: z0, rack: r0, pool: main}
    status:
      allocatable: {cpu: '2', nvidia.com/gpu: '2', memory: 2Gi, pods: '110'}
  - apiVersion: v1
    kind: Node
    metadata:
      name: n1
      labels: {kubernetes.io/hostname: n1, zone: z1, rack: r0, pool: main}
    status:
      allocatable: {cpu: '2', nvidia.com/gpu: '2', memory: 2Gi, pods: '110'}
  - apiVersion: v1
    kind: Node
    metadata:
      name: n2
      labels: {kubernetes.io/hostname: n2, zone: z0, rack: r1, pool: main}
    status:
      allocatable: {cpu: '3', nvidia.com/gpu: '2', memory: 2Gi, pods: '110'}
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: Queue
    metadata: {name: q0}
    spec:
      parent: root
      weight: 2
      deserved: {cpu: '4', nvidia.com/gpu: '6', memory: 8Gi}
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: Queue
    metadata: {name: q1}
    spec:
      parent: root
      weight: 3
      deserved: {cpu: '5', nvidia.com/gpu: '4', memory: 0Gi}
  - apiVersion: topology.volcano.sh/v1alpha1
    kind: HyperNode
    metadata: {name: rack-1}
    spec:
      tier: 1
      members:
      - type: Node
        selector:
          exactMatch: {name: n2}
      - type: Node
        selector:
          exactMatch: {name: n3}
  seconds: 100
  restart: false
  faults: []
- objects:
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: PodGroup
    metadata: {name: j4}
    spec: {minMember: 1, queue: q0, priorityClassName: priority-20}
  - apiVersion: v1
    kind: Pod
    metadata:
      name: j4-a-0
      labels: {app: j4-a, team: y}
      annotations: {scheduling.k8s.io/group-name: j4, volcano.sh/task-spec: a}
    spec:
      containers:
      - name: main
        image: pause
        resources:
          requests: {cpu: '2', nvidia.com/gpu: '1', memory: 1Gi}
          limits: {nvidia.com/gpu: '1'}
      schedulerName: pumice
      terminationGracePeriodSeconds: 5
  - apiVersion: batch.volcano.sh/v1alpha1
    kind: Job
    metadata: {name: j5}
    spec:
      schedulerName: pumice
      minAvailable: 1
      tasks:
      - name: a
        replicas: 1
        minAvailable: 0
        template:
          metadata:
            labels: {app: j5-a, team: y}
            annotations: {}
          spec:
            containers:
            - name: main
              image: pause
              resources:
                requests: {cpu: '1', nvidia.com/gpu: '2', memory: 2Gi}
                limits: {nvidia.com/gpu: '2'}
            schedulerName: pumice
            terminationGracePeriodSeconds: 30
      queue: q0
      priorityClassName: priority-20
  seconds: 100
  restart: false
  faults: []
- objects:
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: PodGroup
    metadata: {name: j6}
    spec:
      minMember: 2
      queue: q0
      priorityClassName: priority-20
      networkTopology: {mode: hard, highestTierAllowed: 1}
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: j6-a}
    spec:
      replicas: 2
      selector:
        matchLabels: {app: j6-a, team: y}
      template:
        metadata:
          labels: {app: j6-a, team: y}
          annotations: {scheduling.k8s.io/group-name: j6, volcano.sh/task-spec: a}
        spec:
          containers:
          - name: main
            image: pause
            resources:
              requests: {cpu: '1', nvidia.com/gpu: '1', memory: 2Gi}
              limits: {nvidia.com/gpu: '1'}
          schedulerName: pumice
          terminationGracePeriodSeconds: 5
  seconds: 100
  restart: false
  faults: []
- objects:
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: PodGroup
    metadata: {name: j7}
    spec: {minMember: 1, queue: q1, priorityClassName: priority-0}
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: j7-a}
    spec:
      replicas: 1
      selector:
        matchLabels: {app: j7-a, team: y}
      template:
        metadata:
          labels: {app: j7-a, team: y}
          annotations: {scheduling.k8s.io/group-name: j7, volcano.sh/task-spec: a}
        spec:
          containers:
          - name: main
            image: pause
            resources:
              requests: {cpu: '1', memory: 2Gi}
          schedulerName: pumice
          terminationGracePeriodSeconds: 0
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: PodGroup
    metadata: {name: j8}
    spec: {minMember: 1, queue: q0, priorityClassName: priority-20}
  - apiVersion: apps/v1
    kind: StatefulSet
    metadata: {name: j8-a}
    spec:
      replicas: 1
      selector:
        matchLabels: {app: j8-a, team: y}
      template:
        metadata:
          labels: {app: j8-a, team: y}
          annotations: {scheduling.k8s.io/group-name: j8, volcano.sh/task-spec: a}
        spec:
          containers:
          - name: main
            image: pause
            resources:
              requests: {cpu: '2', nvidia.com/gpu: '1', memory: 2Gi}
              limits: {nvidia.com/gpu: '1'}
          schedulerName: pumice
          terminationGracePeriodSeconds: 5
      podManagementPolicy: Parallel
      serviceName: j8-a
  seconds: 100
  restart: false
  faults: []
