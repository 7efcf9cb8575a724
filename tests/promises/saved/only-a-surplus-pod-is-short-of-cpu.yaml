# The cheapest victims put both pods of j8 on n0, where the second lacks a resource that the first does not request.
conf:
  actions: enqueue, allocate, backfill, preempt, reclaim
  configurations:
  - name: allocate
    arguments: {gatherAfter: 24h}
  - name: preempt
    arguments: {allowWholeBundle: true}
  tiers:
  - plugins:
    - {name: gang}
  - plugins: []
  - plugins:
    - {name: capacity, enableHierarchy: true}
steps:
- objects:
  - apiVersion: scheduling.k8s.io/v1
    kind: PriorityClass
    metadata: {name: priority-0}
    value: 0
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
      allocatable: {cpu: '3', nvidia.com/gpu: '5', pods: '110'}
  - apiVersion: v1
    kind: Node
    metadata:
      name: n1
      labels: {kubernetes.io/hostname: n1, zone: z1, rack: r0, pool: main}
    status:
      allocatable: {cpu: '6', nvidia.com/gpu: '4', pods: '110'}
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: Queue
    metadata: {name: q0}
    spec:
      parent: root
      weight: 1
      deserved: {cpu: '3', nvidia.com/gpu: '4'}
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: Queue
    metadata: {name: q2}
    spec:
      parent: root
      weight: 1
      deserved: {cpu: '6', nvidia.com/gpu: '5'}
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: Queue
    metadata: {name: q3}
    spec:
      parent: q0
      weight: 1
      deserved: {cpu: '5', nvidia.com/gpu: '4'}
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: Queue
    metadata: {name: q4}
    spec:
      parent: q2
      weight: 1
      deserved: {cpu: '5', nvidia.com/gpu: '5'}
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: PodGroup
    metadata: {name: j1}
    spec: {minMember: 1, queue: q4, priorityClassName: priority-0}
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: j1-a}
    spec:
      replicas: 1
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
              requests: {nvidia.com/gpu: '1'}
              limits: {nvidia.com/gpu: '1'}
          schedulerName: pumice
          terminationGracePeriodSeconds: 0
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
                requests: {cpu: '1', nvidia.com/gpu: '2'}
                limits: {nvidia.com/gpu: '2'}
            schedulerName: pumice
            terminationGracePeriodSeconds: 5
      - name: b
        replicas: 1
        minAvailable: 0
        template:
          metadata:
            labels: {app: j2-b, team: x}
            annotations: {}
          spec:
            containers:
            - name: main
              image: pause
              resources:
                requests: {cpu: '1', nvidia.com/gpu: '2'}
                limits: {nvidia.com/gpu: '2'}
            schedulerName: pumice
            terminationGracePeriodSeconds: 0
      queue: q4
      priorityClassName: priority-0
  - apiVersion: batch.volcano.sh/v1alpha1
    kind: Job
    metadata: {name: j4}
    spec:
      schedulerName: pumice
      minAvailable: 1
      tasks:
      - name: a
        replicas: 2
        minAvailable: 0
        template:
          metadata:
            labels: {app: j4-a, team: y}
            annotations: {}
          spec:
            containers:
            - name: main
              image: pause
              resources:
                requests: {cpu: '1', nvidia.com/gpu: '2'}
                limits: {nvidia.com/gpu: '2'}
            schedulerName: pumice
            terminationGracePeriodSeconds: 30
      - name: b
        replicas: 1
        minAvailable: 0
        template:
          metadata:
            labels: {app: j4-b, team: y}
            annotations: {}
          spec:
            containers:
            - name: main
              image: pause
              resources:
                requests: {cpu: '1'}
            schedulerName: pumice
            terminationGracePeriodSeconds: 0
      queue: q4
      priorityClassName: priority-10
  seconds: 100
  restart: false
  faults: []
- objects:
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: PodGroup
    metadata: {name: j8}
    spec: {minMember: 1, queue: q3, priorityClassName: priority-10}
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: j8-a}
    spec:
      replicas: 1
      selector:
        matchLabels: {app: j8-a, team: x}
      template:
        metadata:
          labels: {app: j8-a, team: x}
          annotations: {scheduling.k8s.io/group-name: j8, volcano.sh/task-spec: a}
        spec:
          containers:
          - name: main
            image: pause
            resources:
              requests: {nvidia.com/gpu: '2'}
              limits: {nvidia.com/gpu: '2'}
          schedulerName: pumice
          terminationGracePeriodSeconds: 5
  - apiVersion: v1
    kind: Pod
    metadata:
      name: j8-b-0
      labels: {app: j8-b, team: x}
      annotations: {scheduling.k8s.io/group-name: j8, volcano.sh/task-spec: b}
    spec:
      containers:
      - name: main
        image: pause
        resources:
          requests: {cpu: '1', nvidia.com/gpu: '1'}
          limits: {nvidia.com/gpu: '1'}
      schedulerName: pumice
      terminationGracePeriodSeconds: 5
  seconds: 100
  restart: false
  faults: []
