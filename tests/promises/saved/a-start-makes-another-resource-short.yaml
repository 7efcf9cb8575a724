conf:
  actions: enqueue, allocate, backfill, reclaim, preempt
  configurations:
  - name: allocate
    arguments: {gatherAfter: 24h}
  tiers:
  - plugins: []
  - plugins:
    - {name: capacity, enableHierarchy: true}
  - plugins:
    - {name: gang}
steps:
- objects:
  - apiVersion: scheduling.k8s.io/v1
    kind: PriorityClass
    metadata: {name: priority-10}
    value: 10
  - apiVersion: v1
    kind: Node
    metadata:
      name: n0
      labels: {kubernetes.io/hostname: n0, zone: z0, rack: r0, pool: main}
    status:
      allocatable: {cpu: '6', nvidia.com/gpu: '5', pods: '110'}
  - apiVersion: v1
    kind: Node
    metadata:
      name: n1
      labels: {kubernetes.io/hostname: n1, zone: z1, rack: r0, pool: main}
    status:
      allocatable: {cpu: '6', nvidia.com/gpu: '3', pods: '110'}
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: Queue
    metadata: {name: q0}
    spec:
      parent: root
      weight: 3
      guarantee:
        resource: {nvidia.com/gpu: '2'}
      deserved: {cpu: '12', nvidia.com/gpu: '2'}
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: Queue
    metadata: {name: q1}
    spec:
      parent: root
      weight: 3
      deserved: {cpu: '7', nvidia.com/gpu: '4'}
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: Queue
    metadata: {name: q4}
    spec:
      parent: q1
      weight: 1
      deserved: {cpu: '5', nvidia.com/gpu: '8'}
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: Queue
    metadata: {name: q5}
    spec:
      parent: q1
      weight: 3
      deserved: {cpu: '0', nvidia.com/gpu: '3'}
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: PodGroup
    metadata: {name: j1}
    spec: {minMember: 1, queue: q5, priorityClassName: priority-0}
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: j1-a}
    spec:
      replicas: 2
      selector:
        matchLabels: {app: j1-a, team: x}
      template:
        metadata:
          labels: {app: j1-a, team: x}
          annotations: {scheduling.k8s.io/group-name: j1, volcano.sh/task-spec: a}
        spec:
          containers:
          - name: main
            image: pause
            resources:
              requests: {cpu: '1', nvidia.com/gpu: '1'}
              limits: {nvidia.com/gpu: '1'}
          schedulerName: pumice
          terminationGracePeriodSeconds: 30
  - apiVersion: batch.volcano.sh/v1alpha1
    kind: Job
    metadata: {name: j2}
    spec:
      schedulerName: pumice
      minAvailable: 1
      tasks:
      - name: a
        replicas: 1
        minAvailable: 0
        template:
          metadata:
            labels: {app: j2-a, team: y}
            annotations: {}
          spec:
            containers:
            - name: main
              image: pause
              resources:
                requests: {cpu: '2', nvidia.com/gpu: '1'}
                limits: {nvidia.com/gpu: '1'}
            schedulerName: pumice
            terminationGracePeriodSeconds: 30
      queue: q5
      priorityClassName: priority-10
  seconds: 100
  restart: false
  faults: []
- objects:
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: PodGroup
    metadata: {name: j5}
    spec: {minMember: 2, queue: q4, priorityClassName: priority-10}
  - apiVersion: apps/v1
    kind: StatefulSet
    metadata: {name: j5-a}
    spec:
      replicas: 2
      selector:
        matchLabels: {app: j5-a, team: y}
      template:
        metadata:
          labels: {app: j5-a, team: y}
          annotations: {scheduling.k8s.io/group-name: j5, volcano.sh/task-spec: a}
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
      serviceName: j5-a
  seconds: 100
  restart: false
  faults: []
- objects:
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: PodGroup
    metadata: {name: j6}
    spec: {minMember: 1, queue: q4, priorityClassName: priority-10}
  - apiVersion: v1
    kind: Pod
    metadata:
      name: j6-a-0
      labels: {app: j6-a, team: x}
      annotations: {scheduling.k8s.io/group-name: j6, volcano.sh/task-spec: a}
    spec:
      containers:
      - name: main
        image: pause
        resources:
          requests: {cpu: '1', nvidia.com/gpu: '1'}
          limits: {nvidia.com/gpu: '1'}
      schedulerName: pumice
      terminationGracePeriodSeconds: 0
  seconds: 100
  restart: false
  faults: []
