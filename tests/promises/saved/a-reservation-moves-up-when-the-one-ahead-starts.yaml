# large is planned around the reservation of j13. Once j13 runs, and says when it will end, its node is the sooner one.
conf:
  actions: enqueue, allocate, backfill
  configurations:
  - name: allocate
    arguments: {gatherAfter: 15s}
  tiers:
  - plugins:
    - {name: priority}
    - {name: predicates}
    - {name: gang}
    - {name: capacity}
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
  - apiVersion: scheduling.k8s.io/v1
    kind: PriorityClass
    metadata: {name: priority-20}
    value: 20
  - apiVersion: node.k8s.io/v1
    kind: RuntimeClass
    metadata: {name: sandbox}
    handler: sandbox
    overhead:
      podFixed: {cpu: 500m}
  - apiVersion: v1
    kind: Node
    metadata:
      name: n0
      labels: {kubernetes.io/hostname: n0}
    spec:
      taints:
      - {key: dedicated, value: batch, effect: NoSchedule}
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
      deserved: {cpu: '2'}
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: Queue
    metadata: {name: b}
    spec:
      deserved: {cpu: '2'}
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: Queue
    metadata: {name: c}
    spec:
      deserved: {cpu: '4'}
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: PodGroup
    metadata:
      name: j5
      annotations: {pumice.dev/run-time: 70s}
    spec: {minMember: 1, queue: a, priorityClassName: priority-10}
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
      activeDeadlineSeconds: 71
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: PodGroup
    metadata:
      name: j6
      annotations: {pumice.dev/run-time: 8s, pumice.dev/estimate: 8s}
    spec: {minMember: 1, queue: b, priorityClassName: priority-10}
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
      runtimeClassName: sandbox
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: PodGroup
    metadata:
      name: j7
      annotations: {pumice.dev/run-time: 25s, pumice.dev/estimate: 25s}
    spec: {minMember: 2, queue: a, priorityClassName: priority-10}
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
  - apiVersion: v1
    kind: Pod
    metadata:
      name: j7-1
      annotations: {scheduling.k8s.io/group-name: j7}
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
    metadata:
      name: j8
      annotations: {pumice.dev/run-time: 15s, pumice.dev/estimate: 15s}
    spec:
      schedulerName: pumice
      minAvailable: 2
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
            terminationGracePeriodSeconds: 5
      queue: a
      priorityClassName: priority-0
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
      name: large
      annotations: {pumice.dev/run-time: 70s}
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
                requests: {cpu: '4'}
            schedulerName: pumice
            terminationGracePeriodSeconds: 5
            tolerations:
            - {operator: Exists}
      queue: a
      priorityClassName: priority-20
      runningEstimate: 70s
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: PodGroup
    metadata:
      name: j10
      annotations: {pumice.dev/run-time: 70s, pumice.dev/estimate: 70s}
    spec: {minMember: 1, queue: c, priorityClassName: priority-0}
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
      tolerations:
      - {key: dedicated, value: batch, effect: NoSchedule}
  seconds: 10
  restart: false
  faults: []
- objects:
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: PodGroup
    metadata:
      name: j11
      annotations: {pumice.dev/run-time: 40s}
    spec: {minMember: 1, queue: a, priorityClassName: priority-10}
  - apiVersion: v1
    kind: Pod
    metadata:
      name: j11-0
      annotations: {scheduling.k8s.io/group-name: j11}
    spec:
      containers:
      - name: main
        image: pause
        resources:
          requests: {cpu: '1'}
      schedulerName: pumice
      terminationGracePeriodSeconds: 0
      activeDeadlineSeconds: 41
  - apiVersion: v1
    kind: Pod
    metadata:
      name: j11-1
      annotations: {scheduling.k8s.io/group-name: j11}
    spec:
      containers:
      - name: main
        image: pause
        resources:
          requests: {cpu: '1'}
      schedulerName: pumice
      terminationGracePeriodSeconds: 0
      activeDeadlineSeconds: 41
  seconds: 10
  restart: false
  faults: []
- objects:
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: PodGroup
    metadata:
      name: j13
      annotations: {pumice.dev/run-time: 8s, pumice.dev/estimate: 13s}
    spec: {minMember: 2, queue: c, priorityClassName: priority-10}
  - apiVersion: v1
    kind: Pod
    metadata:
      name: j13-0
      annotations: {scheduling.k8s.io/group-name: j13}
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
      name: j13-1
      annotations: {scheduling.k8s.io/group-name: j13}
    spec:
      containers:
      - name: main
        image: pause
        resources:
          requests: {cpu: '1'}
      schedulerName: pumice
      terminationGracePeriodSeconds: 0
  seconds: 100
  restart: false
  faults: []
