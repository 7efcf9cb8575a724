# Only role b of j4 has a minimum, which does not make all of its pods alike.
conf:
  actions: enqueue, allocate, backfill, reclaim
  configurations:
  - name: allocate
    arguments: {gatherAfter: 24h}
  tiers:
  - plugins:
    - {name: gang}
    - {name: capacity, enableHierarchy: false}
  - plugins: []
  - plugins: []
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
      allocatable: {cpu: '3', pods: '110'}
  - apiVersion: v1
    kind: Node
    metadata:
      name: n1
      labels: {kubernetes.io/hostname: n1, zone: z1, rack: r0, pool: main}
    status:
      allocatable: {cpu: '4', pods: '3'}
  - apiVersion: v1
    kind: Node
    metadata:
      name: n2
      labels: {kubernetes.io/hostname: n2, zone: z0, rack: r1, pool: main}
    status:
      allocatable: {cpu: '2', pods: '110'}
  - apiVersion: v1
    kind: Node
    metadata:
      name: n3
      labels: {kubernetes.io/hostname: n3, zone: z1, rack: r1, pool: main}
    status:
      allocatable: {cpu: '4', pods: '110'}
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: Queue
    metadata: {name: q0}
    spec:
      parent: root
      weight: 1
      guarantee:
        resource: {cpu: '1'}
      deserved: {cpu: '7'}
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: Queue
    metadata: {name: q2}
    spec:
      parent: root
      weight: 3
      deserved: {cpu: '3'}
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: PodGroup
    metadata: {name: j1}
    spec: {minMember: 1, queue: q2, priorityClassName: priority-0}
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
              requests: {cpu: '2'}
          schedulerName: pumice
          terminationGracePeriodSeconds: 5
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: PodGroup
    metadata: {name: j2}
    spec: {minMember: 1, queue: q2, priorityClassName: priority-10}
  - apiVersion: v1
    kind: Pod
    metadata:
      name: j2-a-0
      labels: {app: j2-a, team: x}
      annotations: {scheduling.k8s.io/group-name: j2, volcano.sh/task-spec: a}
    spec:
      containers:
      - name: main
        image: pause
        resources:
          requests: {cpu: '1'}
      schedulerName: pumice
      terminationGracePeriodSeconds: 5
  - apiVersion: v1
    kind: Pod
    metadata:
      name: j2-a-1
      labels: {app: j2-a, team: x}
      annotations: {scheduling.k8s.io/group-name: j2, volcano.sh/task-spec: a}
    spec:
      containers:
      - name: main
        image: pause
        resources:
          requests: {cpu: '1'}
      schedulerName: pumice
      terminationGracePeriodSeconds: 5
  - apiVersion: v1
    kind: Pod
    metadata:
      name: j2-a-2
      labels: {app: j2-a, team: x}
      annotations: {scheduling.k8s.io/group-name: j2, volcano.sh/task-spec: a}
    spec:
      containers:
      - name: main
        image: pause
        resources:
          requests: {cpu: '1'}
      schedulerName: pumice
      terminationGracePeriodSeconds: 5
  - apiVersion: batch.volcano.sh/v1alpha1
    kind: Job
    metadata: {name: j3}
    spec:
      schedulerName: pumice
      minAvailable: 4
      tasks:
      - name: a
        replicas: 1
        minAvailable: 0
        template:
          metadata:
            labels: {app: j3-a, team: x}
            annotations: {}
          spec:
            containers:
            - name: main
              image: pause
              resources:
                requests: {cpu: '2'}
            schedulerName: pumice
            terminationGracePeriodSeconds: 30
      - name: b
        replicas: 3
        minAvailable: 1
        template:
          metadata:
            labels: {app: j3-b, team: y}
            annotations: {}
          spec:
            containers:
            - name: main
              image: pause
              resources:
                requests: {cpu: '2'}
            schedulerName: pumice
            terminationGracePeriodSeconds: 30
      queue: q2
      priorityClassName: priority-10
  - apiVersion: batch.volcano.sh/v1alpha1
    kind: Job
    metadata: {name: j4}
    spec:
      schedulerName: pumice
      minAvailable: 5
      tasks:
      - name: a
        replicas: 1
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
                requests: {cpu: '3'}
            schedulerName: pumice
            terminationGracePeriodSeconds: 0
      - name: b
        replicas: 4
        minAvailable: 1
        template:
          metadata:
            labels: {app: j4-b, team: x}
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
      priorityClassName: priority-0
  seconds: 100
  restart: false
  faults: []
