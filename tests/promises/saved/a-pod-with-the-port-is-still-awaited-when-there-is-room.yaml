# large waits for j9 because of its CPU at first, and later only because of its host port.
conf:
  actions: enqueue, allocate, backfill, gangreclaim
  configurations:
  - name: allocate
    arguments: {gatherAfter: 15s}
  tiers:
  - plugins:
    - {name: gang}
    - {name: predicates}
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
      labels: {kubernetes.io/hostname: n0}
    status:
      allocatable: {cpu: '3'}
  - apiVersion: v1
    kind: Node
    metadata:
      name: n1
      labels: {kubernetes.io/hostname: n1}
    status:
      allocatable: {cpu: '3'}
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: Queue
    metadata: {name: a}
    spec:
      deserved: {cpu: '3'}
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: Queue
    metadata: {name: b}
    spec:
      deserved: {cpu: '2'}
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: PodGroup
    metadata:
      name: j3
      annotations: {pumice.dev/run-time: 70s}
    spec: {minMember: 1, queue: b, priorityClassName: priority-10}
  - apiVersion: v1
    kind: Pod
    metadata:
      name: j3-0
      annotations: {scheduling.k8s.io/group-name: j3}
    spec:
      containers:
      - name: main
        image: pause
        resources:
          requests: {cpu: '1'}
      schedulerName: pumice
      terminationGracePeriodSeconds: 0
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: PodGroup
    metadata:
      name: j5
      annotations: {pumice.dev/run-time: 70s, pumice.dev/estimate: 70s}
    spec: {minMember: 1, queue: b, priorityClassName: priority-10}
  - apiVersion: v1
    kind: Pod
    metadata:
      name: j5-0
      annotations: {scheduling.k8s.io/group-name: j5}
    spec:
      containers:
      - name: main
        image: pause
        resources:
          requests: {cpu: '1'}
      schedulerName: pumice
      terminationGracePeriodSeconds: 5
  seconds: 10
  restart: false
  faults: []
- objects: []
  seconds: 10
  restart: false
  faults: []
- objects:
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: PodGroup
    metadata:
      name: large
      annotations: {pumice.dev/run-time: 8s, pumice.dev/estimate: 8s}
    spec: {minMember: 2, queue: a, priorityClassName: priority-20}
  - apiVersion: v1
    kind: Pod
    metadata:
      name: large-0
      annotations: {scheduling.k8s.io/group-name: large}
    spec:
      containers:
      - name: main
        image: pause
        resources:
          requests: {cpu: '2'}
        ports:
        - {containerPort: 80, hostPort: 8080}
      schedulerName: pumice
      terminationGracePeriodSeconds: 5
  - apiVersion: v1
    kind: Pod
    metadata:
      name: large-1
      annotations: {scheduling.k8s.io/group-name: large}
    spec:
      containers:
      - name: main
        image: pause
        resources:
          requests: {cpu: '2'}
        ports:
        - {containerPort: 80, hostPort: 8080}
      schedulerName: pumice
      terminationGracePeriodSeconds: 5
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: PodGroup
    metadata:
      name: j9
      annotations: {pumice.dev/run-time: 70s}
    spec: {minMember: 1, queue: a, priorityClassName: priority-0}
  - apiVersion: v1
    kind: Pod
    metadata:
      name: j9-0
      annotations: {scheduling.k8s.io/group-name: j9}
    spec:
      containers:
      - name: main
        image: pause
        resources:
          requests: {cpu: '1'}
        ports:
        - {containerPort: 80, hostPort: 8080}
      schedulerName: pumice
      terminationGracePeriodSeconds: 0
      activeDeadlineSeconds: 71
  seconds: 10
  restart: false
  faults: []
- objects: []
  seconds: 10
  restart: false
  faults: []
- objects:
  - apiVersion: batch.volcano.sh/v1alpha1
    kind: Job
    metadata:
      name: j12
      annotations: {pumice.dev/run-time: 30s}
    spec:
      schedulerName: pumice
      minAvailable: 1
      tasks:
      - name: main
        replicas: 2
        template:
          spec:
            containers:
            - name: main
              image: pause
              resources:
                requests: {cpu: '1'}
            schedulerName: pumice
            terminationGracePeriodSeconds: 0
      queue: b
      priorityClassName: priority-20
      runningEstimate: 10s
  seconds: 10
  restart: false
  faults: []
- objects:
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: PodGroup
    metadata:
      name: j14
      annotations: {pumice.dev/run-time: 200s, pumice.dev/estimate: 5s}
    spec: {minMember: 1, queue: a, priorityClassName: priority-10}
  - apiVersion: v1
    kind: Pod
    metadata:
      name: j14-0
      annotations: {scheduling.k8s.io/group-name: j14}
    spec:
      containers:
      - name: main
        image: pause
        resources:
          requests: {cpu: '1'}
      schedulerName: pumice
      terminationGracePeriodSeconds: 0
  - apiVersion: v1
    kind: Pod
    metadata:
      name: j14-1
      annotations: {scheduling.k8s.io/group-name: j14}
    spec:
      containers:
      - name: main
        image: pause
        resources:
          requests: {cpu: '1'}
      schedulerName: pumice
      terminationGracePeriodSeconds: 0
  seconds: 10
  restart: false
  faults: []
- objects: []
  seconds: 10
  restart: false
  faults: []
