# j6 may not go while q0 would fall below its guarantee, until j7 starts in another child of q0.
conf:
  actions: enqueue, allocate, backfill, gangreclaim, gangpreempt
  configurations:
  - name: allocate
    arguments: {gatherAfter: 24h}
  tiers:
  - plugins:
    - {name: capacity, enableHierarchy: true}
  - plugins: []
  - plugins:
    - {name: gang}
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
      allocatable: {cpu: '5', pods: '110'}
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: Queue
    metadata: {name: q0}
    spec:
      parent: root
      weight: 1
      guarantee:
        resource: {cpu: '1'}
      deserved: {cpu: '1'}
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: Queue
    metadata: {name: q1}
    spec:
      parent: root
      weight: 2
      deserved: {cpu: '5'}
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: Queue
    metadata: {name: q3}
    spec:
      parent: q0
      weight: 1
      deserved: {cpu: '1'}
  seconds: 100
  restart: false
  faults: []
- objects:
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: Queue
    metadata: {name: q2}
    spec:
      parent: q0
      weight: 3
      deserved: {cpu: '5'}
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: PodGroup
    metadata: {name: j4}
    spec: {minMember: 1, queue: q1, priorityClassName: priority-20}
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: j4-a}
    spec:
      replicas: 1
      selector:
        matchLabels: {app: j4-a, team: x}
      template:
        metadata:
          labels: {app: j4-a, team: x}
          annotations: {scheduling.k8s.io/group-name: j4, volcano.sh/task-spec: a}
        spec:
          containers:
          - name: main
            image: pause
            resources:
              requests: {cpu: '2'}
          schedulerName: pumice
          terminationGracePeriodSeconds: 30
  seconds: 100
  restart: false
  faults: []
- objects:
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: PodGroup
    metadata: {name: j5}
    spec: {minMember: 1, queue: q1, priorityClassName: priority-10}
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: j5-a}
    spec:
      replicas: 1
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
              requests: {cpu: '2'}
          schedulerName: pumice
          terminationGracePeriodSeconds: 30
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: PodGroup
    metadata: {name: j6}
    spec: {minMember: 1, queue: q3, priorityClassName: priority-20}
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: j6-a}
    spec:
      replicas: 1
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
              requests: {cpu: '2'}
          schedulerName: pumice
          terminationGracePeriodSeconds: 5
  seconds: 100
  restart: false
  faults: []
- objects:
  - apiVersion: batch.volcano.sh/v1alpha1
    kind: Job
    metadata: {name: j7}
    spec:
      schedulerName: pumice
      minAvailable: 1
      tasks:
      - name: a
        replicas: 1
        minAvailable: 0
        template:
          metadata:
            labels: {app: j7-a, team: y}
            annotations: {}
          spec:
            containers:
            - name: main
              image: pause
              resources:
                requests: {cpu: '1'}
            schedulerName: pumice
            terminationGracePeriodSeconds: 0
      queue: q2
      priorityClassName: priority-20
  seconds: 100
  restart: false
  faults: []
