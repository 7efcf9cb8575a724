# j3 is told of the quota that a whole subgroup lacks, while its one evicted pod lacks only a node.
conf:
  actions: enqueue, allocate, backfill, reclaim
  configurations:
  - name: allocate
    arguments: {gatherAfter: 60s}
  tiers:
  - plugins:
    - {name: gang}
    - {name: capacity, enableHierarchy: false}
  - plugins: []
steps:
- objects:
  - apiVersion: v1
    kind: Node
    metadata:
      name: n0
      labels: {kubernetes.io/hostname: n0, zone: z0, rack: r0, pool: main}
    status:
      allocatable: {cpu: '2', nvidia.com/gpu: '2', pods: '110'}
  - apiVersion: v1
    kind: Node
    metadata:
      name: n1
      labels: {kubernetes.io/hostname: n1, zone: z1, rack: r0, pool: main}
    status:
      allocatable: {cpu: '2', nvidia.com/gpu: '2', pods: '110'}
  - apiVersion: v1
    kind: Node
    metadata:
      name: n2
      labels: {kubernetes.io/hostname: n2, zone: z0, rack: r1, pool: main}
    status:
      allocatable: {cpu: '3', nvidia.com/gpu: '4', pods: '110'}
  - apiVersion: v1
    kind: Node
    metadata:
      name: n3
      labels: {kubernetes.io/hostname: n3, zone: z1, rack: r1, pool: main}
    status:
      allocatable: {cpu: '2', nvidia.com/gpu: '3', pods: '110'}
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: Queue
    metadata: {name: q0}
    spec:
      parent: root
      weight: 3
      guarantee:
        resource: {cpu: '2'}
      deserved: {cpu: '6', nvidia.com/gpu: '5'}
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: Queue
    metadata: {name: q1}
    spec:
      parent: root
      weight: 1
      deserved: {cpu: '2', nvidia.com/gpu: '0'}
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: PodGroup
    metadata: {name: j2}
    spec: {minMember: 2, queue: q1, priorityClassName: priority-10}
  - apiVersion: apps/v1
    kind: StatefulSet
    metadata: {name: j2-a0}
    spec:
      replicas: 2
      selector:
        matchLabels: {app: j2-a, team: x, part: '0'}
      template:
        metadata:
          labels: {app: j2-a, team: x, part: '0'}
          annotations: {scheduling.k8s.io/group-name: j2, volcano.sh/task-spec: a}
        spec:
          containers:
          - name: main
            image: pause
            resources:
              requests: {cpu: '1', nvidia.com/gpu: '1'}
              limits: {nvidia.com/gpu: '1'}
          schedulerName: pumice
          terminationGracePeriodSeconds: 30
      podManagementPolicy: Parallel
      serviceName: j2-a0
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: PodGroup
    metadata: {name: j3}
    spec:
      minMember: 1
      subGroupPolicy:
      - name: a
        labelSelector:
          matchLabels: {app: j3-a}
        matchLabelKeys: [part]
        subGroupSize: 2
        minSubGroups: 0
      queue: q1
      priorityClassName: priority-0
  - apiVersion: apps/v1
    kind: StatefulSet
    metadata: {name: j3-a0}
    spec:
      replicas: 2
      selector:
        matchLabels: {app: j3-a, team: y, part: '0'}
      template:
        metadata:
          labels: {app: j3-a, team: y, part: '0'}
          annotations: {scheduling.k8s.io/group-name: j3, volcano.sh/task-spec: a}
        spec:
          containers:
          - name: main
            image: pause
            resources:
              requests: {cpu: '2', nvidia.com/gpu: '2'}
              limits: {nvidia.com/gpu: '2'}
          schedulerName: pumice
          terminationGracePeriodSeconds: 5
      podManagementPolicy: Parallel
      serviceName: j3-a0
  - apiVersion: apps/v1
    kind: StatefulSet
    metadata: {name: j3-a1}
    spec:
      replicas: 2
      selector:
        matchLabels: {app: j3-a, team: y, part: '1'}
      template:
        metadata:
          labels: {app: j3-a, team: y, part: '1'}
          annotations: {scheduling.k8s.io/group-name: j3, volcano.sh/task-spec: a}
        spec:
          containers:
          - name: main
            image: pause
            resources:
              requests: {cpu: '2', nvidia.com/gpu: '2'}
              limits: {nvidia.com/gpu: '2'}
          schedulerName: pumice
          terminationGracePeriodSeconds: 5
      podManagementPolicy: Parallel
      serviceName: j3-a1
  seconds: 100
  restart: false
  faults: []
- objects:
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: PodGroup
    metadata: {name: j4}
    spec: {minMember: 1, queue: q0, priorityClassName: priority-20}
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: j4-a0}
    spec:
      replicas: 2
      selector:
        matchLabels: {app: j4-a, team: x, part: '0'}
      template:
        metadata:
          labels: {app: j4-a, team: x, part: '0'}
          annotations: {scheduling.k8s.io/group-name: j4, volcano.sh/task-spec: a}
        spec:
          containers:
          - name: main
            image: pause
            resources:
              requests: {cpu: '1'}
          schedulerName: pumice
          terminationGracePeriodSeconds: 30
  - apiVersion: v1
    kind: Pod
    metadata:
      name: j4-a1-0
      labels: {app: j4-a, team: x, part: '1'}
      annotations: {scheduling.k8s.io/group-name: j4, volcano.sh/task-spec: a, pumice.dev/run-time: 20s}
    spec:
      containers:
      - name: main
        image: pause
        resources:
          requests: {cpu: '1'}
      schedulerName: pumice
      terminationGracePeriodSeconds: 30
  - apiVersion: v1
    kind: Pod
    metadata:
      name: j4-a1-1
      labels: {app: j4-a, team: x, part: '1'}
      annotations: {scheduling.k8s.io/group-name: j4, volcano.sh/task-spec: a, pumice.dev/run-time: 20s}
    spec:
      containers:
      - name: main
        image: pause
        resources:
          requests: {cpu: '1'}
      schedulerName: pumice
      terminationGracePeriodSeconds: 30
  seconds: 100
  restart: false
  faults: []
