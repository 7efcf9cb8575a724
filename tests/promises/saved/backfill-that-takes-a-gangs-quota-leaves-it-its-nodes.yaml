conf:
  actions: enqueue, allocate, backfill, gangreclaim
  configurations:
  - name: allocate
    arguments: {gatherAfter: 15s}
  tiers:
  - plugins:
    - {name: gang}
    - {name: predicates}
    - {name: priority}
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
      deserved: {cpu: '1'}
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: Queue
    metadata: {name: b}
    spec:
      deserved: {cpu: '4'}
      capability: {cpu: '5'}
      guarantee:
        resource: {cpu: '1'}
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: PodGroup
    metadata:
      name: j1
      annotations: {pumice.dev/run-time: 25s}
    spec: {minMember: 2, queue: a, priorityClassName: priority-20}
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
      terminationGracePeriodSeconds: 5
      tolerations:
      - {key: dedicated, operator: Exists}
      activeDeadlineSeconds: 26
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
      terminationGracePeriodSeconds: 5
      tolerations:
      - {key: dedicated, operator: Exists}
      activeDeadlineSeconds: 26
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: PodGroup
    metadata:
      name: j2
      annotations: {pumice.dev/run-time: 25s, pumice.dev/estimate: 25s}
    spec: {minMember: 1, queue: a, priorityClassName: priority-20}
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
      terminationGracePeriodSeconds: 5
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: PodGroup
    metadata:
      name: j3
      annotations: {pumice.dev/run-time: 8s}
    spec: {minMember: 1, queue: a, priorityClassName: priority-10}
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
      tolerations:
      - {key: dedicated, value: batch, effect: NoSchedule}
      activeDeadlineSeconds: 9
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: PodGroup
    metadata:
      name: j4
      annotations: {pumice.dev/run-time: 8s}
    spec: {minMember: 1, queue: a, priorityClassName: priority-0}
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
      tolerations:
      - {key: dedicated, operator: Exists, effect: NoExecute}
      activeDeadlineSeconds: 9
  - apiVersion: batch.volcano.sh/v1alpha1
    kind: Job
    metadata:
      name: j5
      annotations: {pumice.dev/run-time: 40s}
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
            terminationGracePeriodSeconds: 0
      queue: b
      priorityClassName: priority-20
      runningEstimate: 40s
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: PodGroup
    metadata:
      name: j6
      annotations: {pumice.dev/run-time: 40s, pumice.dev/estimate: 40s}
    spec: {minMember: 2, queue: b, priorityClassName: priority-0}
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
      tolerations:
      - {key: dedicated, operator: Exists}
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
      terminationGracePeriodSeconds: 0
      tolerations:
      - {key: dedicated, operator: Exists}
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
      annotations: {pumice.dev/run-time: 200s}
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
                requests: {cpu: '3'}
            schedulerName: pumice
            terminationGracePeriodSeconds: 0
            tolerations:
            - {operator: Exists}
      queue: a
      priorityClassName: priority-20
      runningEstimate: 5s
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: PodGroup
    metadata:
      name: wide-2
      annotations: {pumice.dev/run-time: 70s, pumice.dev/estimate: 70s}
    spec: {minMember: 1, queue: a, priorityClassName: priority-20}
  - apiVersion: v1
    kind: Pod
    metadata:
      name: wide-2-0
      annotations: {scheduling.k8s.io/group-name: wide-2}
    spec:
      containers:
      - name: main
        image: pause
        resources:
          requests: {cpu: '3'}
      schedulerName: pumice
      terminationGracePeriodSeconds: 0
  seconds: 10
  restart: false
  faults: []
