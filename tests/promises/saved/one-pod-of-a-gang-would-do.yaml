# The pod of j2 that holds the port is enough, but not once another has gone as j2's surplus.
conf:
  actions: enqueue, allocate, backfill, gangreclaim, gangpreempt
  configurations:
  - name: allocate
    arguments: {gatherAfter: 24h}
  tiers:
  - plugins:
    - {name: predicates}
  - plugins:
    - {name: gang}
    - {name: drf, enableHierarchy: true}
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
      labels: {kubernetes.io/hostname: n0, zone: z0}
    status:
      allocatable: {cpu: '6', nvidia.com/gpu: '6', memory: 5Gi, pods: '110'}
  - apiVersion: v1
    kind: Node
    metadata:
      name: n1
      labels: {kubernetes.io/hostname: n1, zone: z1}
    status:
      allocatable: {cpu: '4', nvidia.com/gpu: '3', memory: 3Gi, pods: '110'}
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: Queue
    metadata:
      name: q2
      annotations: {volcano.sh/hierarchy: root/q0/q2, volcano.sh/hierarchy-weights: 1/3/2}
    spec: {weight: 1}
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: Queue
    metadata:
      name: q4
      annotations: {volcano.sh/hierarchy: root/q1/q4, volcano.sh/hierarchy-weights: 1/2/2}
    spec: {weight: 3}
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
              requests: {cpu: '2', nvidia.com/gpu: '2', memory: 2Gi}
              limits: {nvidia.com/gpu: '2'}
          schedulerName: pumice
          terminationGracePeriodSeconds: 30
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: PodGroup
    metadata: {name: j2}
    spec: {minMember: 2, queue: q4, priorityClassName: priority-10}
  - apiVersion: apps/v1
    kind: StatefulSet
    metadata: {name: j2-a}
    spec:
      replicas: 2
      selector:
        matchLabels: {app: j2-a, team: y}
      template:
        metadata:
          labels: {app: j2-a, team: y}
          annotations: {scheduling.k8s.io/group-name: j2, volcano.sh/task-spec: a}
        spec:
          containers:
          - name: main
            image: pause
            resources:
              requests: {cpu: '1', nvidia.com/gpu: '1', memory: 1Gi}
              limits: {nvidia.com/gpu: '1'}
          schedulerName: pumice
          terminationGracePeriodSeconds: 0
      podManagementPolicy: Parallel
      serviceName: j2-a
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: j2-b}
    spec:
      replicas: 1
      selector:
        matchLabels: {app: j2-b, team: x}
      template:
        metadata:
          labels: {app: j2-b, team: x}
          annotations: {scheduling.k8s.io/group-name: j2, volcano.sh/task-spec: b}
        spec:
          containers:
          - name: main
            image: pause
            resources:
              requests: {cpu: '2', nvidia.com/gpu: '3', memory: 2Gi}
              limits: {nvidia.com/gpu: '3'}
            ports:
            - {containerPort: 80, hostPort: 8080}
          schedulerName: pumice
          terminationGracePeriodSeconds: 30
  seconds: 100
  restart: false
  faults: []
- objects:
  - apiVersion: batch.volcano.sh/v1alpha1
    kind: Job
    metadata: {name: j6}
    spec:
      schedulerName: pumice
      minAvailable: 1
      tasks:
      - name: a
        replicas: 2
        minAvailable: 0
        template:
          metadata:
            labels: {app: j6-a, team: y}
            annotations: {}
          spec:
            containers:
            - name: main
              image: pause
              resources:
                requests: {nvidia.com/gpu: '1', memory: 1Gi}
                limits: {nvidia.com/gpu: '1'}
              ports:
              - {containerPort: 80, hostPort: 8080}
            schedulerName: pumice
            terminationGracePeriodSeconds: 30
      queue: q2
      priorityClassName: priority-20
  seconds: 100
  restart: false
  faults: []
