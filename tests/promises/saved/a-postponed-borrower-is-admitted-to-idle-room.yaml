conf:
  actions: enqueue, allocate, backfill
  configurations:
  - name: allocate
    arguments: {gatherAfter: 15s}
  tiers:
  - plugins:
    - {name: gang}
    - {name: proportion}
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
      labels: {kubernetes.io/hostname: n0}
    status:
      allocatable: {cpu: '4'}
  - apiVersion: v1
    kind: Node
    metadata:
      name: n1
      labels: {kubernetes.io/hostname: n1}
    status:
      allocatable: {cpu: '4'}
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: Queue
    metadata: {name: a}
    spec:
      deserved: {cpu: '5'}
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: Queue
    metadata: {name: b}
    spec:
      deserved: {cpu: '3'}
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: PodGroup
    metadata:
      name: j1
      annotations: {pumice.dev/run-time: 8s}
    spec:
      minMember: 1
      queue: a
      priorityClassName: priority-0
      minResources: {cpu: '2'}
  - apiVersion: v1
    kind: Pod
    metadata:
      name: j1-0
      annotations: {scheduling.k8s.io/group-name: j1}
    spec:
      containers:
      - name: main
        image: pause
        resources:
          requests: {cpu: '1'}
      schedulerName: pumice
      terminationGracePeriodSeconds: 0
      activeDeadlineSeconds: 9
  - apiVersion: v1
    kind: Pod
    metadata:
      name: j1-1
      annotations: {scheduling.k8s.io/group-name: j1}
    spec:
      containers:
      - name: main
        image: pause
        resources:
          requests: {cpu: '1'}
      schedulerName: pumice
      terminationGracePeriodSeconds: 0
      activeDeadlineSeconds: 9
  - apiVersion: batch.volcano.sh/v1alpha1
    kind: Job
    metadata:
      name: j2
      annotations: {pumice.dev/run-time: 70s, pumice.dev/estimate: 70s}
    spec:
      schedulerName: pumice
      minAvailable: 1
      tasks:
      - name: main
        replicas: 1
        template:
          spec:
            containers:
            - name: main
              image: pause
              resources:
                requests: {cpu: '1'}
            schedulerName: pumice
            terminationGracePeriodSeconds: 0
      queue: a
      priorityClassName: priority-10
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: PodGroup
    metadata:
      name: j3
      annotations: {pumice.dev/run-time: 200s, pumice.dev/estimate: 5s}
    spec:
      minMember: 1
      queue: a
      priorityClassName: priority-10
      minResources: {cpu: '2'}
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
  - apiVersion: v1
    kind: Pod
    metadata:
      name: j3-1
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
      name: j4
      annotations: {pumice.dev/run-time: 25s}
    spec:
      minMember: 1
      queue: a
      priorityClassName: priority-0
      minResources: {cpu: '1'}
  - apiVersion: v1
    kind: Pod
    metadata:
      name: j4-0
      annotations: {scheduling.k8s.io/group-name: j4}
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
      annotations: {pumice.dev/run-time: 25s}
    spec:
      minMember: 1
      queue: b
      priorityClassName: priority-10
      minResources: {cpu: '1'}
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
      terminationGracePeriodSeconds: 0
      activeDeadlineSeconds: 26
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: PodGroup
    metadata:
      name: j6
      annotations: {pumice.dev/run-time: 70s, pumice.dev/estimate: 70s}
    spec:
      minMember: 1
      queue: a
      priorityClassName: priority-10
      minResources: {cpu: '2'}
  - apiVersion: v1
    kind: Pod
    metadata:
      name: j6-0
      annotations: {scheduling.k8s.io/group-name: j6}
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
      name: j6-1
      annotations: {scheduling.k8s.io/group-name: j6}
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
- objects:
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: PodGroup
    metadata:
      name: large
      annotations: {pumice.dev/run-time: 15s, pumice.dev/estimate: 15s}
    spec:
      minMember: 2
      queue: b
      priorityClassName: priority-20
      minResources: {cpu: '6'}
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
          requests: {cpu: '3'}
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
          requests: {cpu: '3'}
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
  - apiVersion: batch.volcano.sh/v1alpha1
    kind: Job
    metadata:
      name: j12
      annotations: {pumice.dev/run-time: 8s}
    spec:
      schedulerName: pumice
      minAvailable: 1
      tasks:
      - name: main
        replicas: 1
        template:
          spec:
            containers:
            - name: main
              image: pause
              resources:
                requests: {cpu: '1'}
            schedulerName: pumice
            terminationGracePeriodSeconds: 0
      queue: a
      priorityClassName: priority-10
  seconds: 10
  restart: false
  faults: []
- objects:
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: PodGroup
    metadata:
      name: j14
      annotations: {pumice.dev/run-time: 25s}
    spec:
      minMember: 1
      queue: a
      priorityClassName: priority-10
      minResources: {cpu: '1'}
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
      name: wide-6
      annotations: {pumice.dev/run-time: 8s, pumice.dev/estimate: 8s}
    spec:
      minMember: 1
      queue: a
      priorityClassName: priority-10
      minResources: {cpu: '2'}
  - apiVersion: v1
    kind: Pod
    metadata:
      name: wide-6-0
      annotations: {scheduling.k8s.io/group-name: wide-6}
    spec:
      containers:
      - name: main
        image: pause
        resources:
          requests: {cpu: '2'}
      schedulerName: pumice
      terminationGracePeriodSeconds: 0
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: PodGroup
    metadata:
      name: j16
      annotations: {pumice.dev/run-time: 15s, pumice.dev/estimate: 15s}
    spec:
      minMember: 1
      queue: b
      priorityClassName: priority-10
      minResources: {cpu: '1'}
  - apiVersion: v1
    kind: Pod
    metadata:
      name: j16-0
      annotations: {scheduling.k8s.io/group-name: j16}
    spec:
      containers:
      - name: main
        image: pause
        resources:
          requests: {cpu: '1'}
      schedulerName: pumice
      terminationGracePeriodSeconds: 5
  seconds: 100
  restart: false
  faults: []
