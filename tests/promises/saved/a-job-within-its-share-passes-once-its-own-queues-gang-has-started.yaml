conf:
  actions: enqueue, allocate, backfill
  configurations:
  - name: allocate
    arguments: {gatherAfter: 15s}
  tiers:
  - plugins:
    - {name: predicates}
    - {name: gang}
    - {name: capacity}
steps:
- objects:
  - apiVersion: v1
    kind: Node
    metadata:
      name: n0
      labels: {kubernetes.io/hostname: n0}
    spec:
      taints:
      - {key: dedicated, value: batch, effect: NoSchedule}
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
    kind: PodGroup
    metadata: {name: service}
    spec: {minMember: 1, queue: b, priorityClassName: priority-20}
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: service}
    spec:
      replicas: 1
      selector:
        matchLabels: {app: service}
      template:
        metadata:
          labels: {app: service}
          annotations: {scheduling.k8s.io/group-name: service}
        spec:
          containers:
          - name: main
            image: pause
            resources:
              requests: {cpu: '1'}
          schedulerName: pumice
          terminationGracePeriodSeconds: 0
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: Queue
    metadata: {name: a}
    spec:
      deserved: {cpu: '2'}
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: Queue
    metadata: {name: b}
    spec:
      deserved: {cpu: '3'}
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: Queue
    metadata: {name: c}
    spec:
      deserved: {cpu: '4'}
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: PodGroup
    metadata:
      name: j1
      annotations: {pumice.dev/run-time: 8s}
    spec:
      minMember: 1
      queue: a
      priorityClassName: priority-0
      minResources: {cpu: '1'}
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
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: PodGroup
    metadata:
      name: j2
      annotations: {pumice.dev/run-time: 70s}
    spec:
      minMember: 1
      queue: c
      priorityClassName: priority-0
      minResources: {cpu: '2'}
  - apiVersion: v1
    kind: Pod
    metadata:
      name: j2-0
      annotations: {scheduling.k8s.io/group-name: j2}
    spec:
      containers:
      - name: main
        image: pause
        resources:
          requests: {cpu: '1'}
      schedulerName: pumice
      terminationGracePeriodSeconds: 0
      activeDeadlineSeconds: 71
  - apiVersion: v1
    kind: Pod
    metadata:
      name: j2-1
      annotations: {scheduling.k8s.io/group-name: j2}
    spec:
      containers:
      - name: main
        image: pause
        resources:
          requests: {cpu: '1'}
      schedulerName: pumice
      terminationGracePeriodSeconds: 0
      tolerations:
      - {key: dedicated, value: batch, effect: NoSchedule}
      activeDeadlineSeconds: 71
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: PodGroup
    metadata:
      name: j6
      annotations: {pumice.dev/run-time: 25s, pumice.dev/estimate: 25s}
    spec:
      minMember: 1
      queue: c
      priorityClassName: priority-10
      minResources: {cpu: '1'}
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
      terminationGracePeriodSeconds: 0
  seconds: 10
  restart: false
  faults: []
- objects:
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: PodGroup
    metadata:
      name: large
      annotations: {pumice.dev/run-time: 40s}
    spec:
      minMember: 1
      queue: c
      priorityClassName: priority-20
      minResources: {cpu: '3'}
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
      tolerations:
      - {operator: Exists}
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: PodGroup
    metadata:
      name: j7
      annotations: {pumice.dev/run-time: 8s}
    spec:
      minMember: 1
      queue: b
      priorityClassName: priority-10
      minResources: {cpu: '1'}
  - apiVersion: v1
    kind: Pod
    metadata:
      name: j7-0
      annotations: {scheduling.k8s.io/group-name: j7}
    spec:
      containers:
      - name: main
        image: pause
        resources:
          requests: {cpu: '1'}
      schedulerName: pumice
      terminationGracePeriodSeconds: 5
      activeDeadlineSeconds: 9
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: PodGroup
    metadata:
      name: j8
      annotations: {pumice.dev/run-time: 40s, pumice.dev/estimate: 40s}
    spec:
      minMember: 1
      queue: b
      priorityClassName: priority-0
      minResources: {cpu: '1'}
  - apiVersion: v1
    kind: Pod
    metadata:
      name: j8-0
      annotations: {scheduling.k8s.io/group-name: j8}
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
- objects:
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: PodGroup
    metadata:
      name: j10
      annotations: {pumice.dev/run-time: 40s, pumice.dev/estimate: 40s}
    spec:
      minMember: 2
      queue: b
      priorityClassName: priority-10
      minResources: {cpu: '2'}
  - apiVersion: v1
    kind: Pod
    metadata:
      name: j10-0
      annotations: {scheduling.k8s.io/group-name: j10}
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
      name: j10-1
      annotations: {scheduling.k8s.io/group-name: j10}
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
- objects:
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: PodGroup
    metadata:
      name: j12
      annotations: {pumice.dev/run-time: 70s, pumice.dev/estimate: 70s}
    spec:
      minMember: 1
      queue: c
      priorityClassName: priority-10
      minResources: {cpu: '1'}
  - apiVersion: v1
    kind: Pod
    metadata:
      name: j12-0
      annotations: {scheduling.k8s.io/group-name: j12}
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
      name: j15
      annotations: {pumice.dev/run-time: 8s, pumice.dev/estimate: 8s}
    spec:
      minMember: 1
      queue: a
      priorityClassName: priority-10
      minResources: {cpu: '1'}
  - apiVersion: v1
    kind: Pod
    metadata:
      name: j15-0
      annotations: {scheduling.k8s.io/group-name: j15}
    spec:
      containers:
      - name: main
        image: pause
        resources:
          requests: {cpu: '1'}
      schedulerName: pumice
      terminationGracePeriodSeconds: 0
      tolerations:
      - {operator: Exists}
  seconds: 10
  restart: false
  faults: []
- objects: []
  seconds: 10
  restart: false
  faults: []
