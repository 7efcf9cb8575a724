# The guarantees of other queues leave nothing to divide, but q0's share is at least its own guarantee.
conf:
  actions: enqueue, allocate, backfill, reclaim, preempt
  configurations:
  - name: allocate
    arguments: {gatherAfter: 60s}
  - name: preempt
    arguments: {allowWholeBundle: true}
  tiers:
  - plugins: []
  - plugins: []
  - plugins:
    - {name: proportion}
    - {name: gang}
steps:
- objects:
  - apiVersion: v1
    kind: Node
    metadata:
      name: n0
      labels: {kubernetes.io/hostname: n0, zone: z0, rack: r0, pool: main}
    status:
      allocatable: {cpu: '4', nvidia.com/gpu: '3', pods: '110'}
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: Queue
    metadata: {name: q0}
    spec:
      parent: root
      weight: 1
      guarantee:
        resource: {cpu: '2', nvidia.com/gpu: '1'}
      deserved: {cpu: '2', nvidia.com/gpu: '3'}
  seconds: 100
  restart: false
  faults: []
- objects:
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: PodGroup
    metadata: {name: j3}
    spec: {minMember: 1, queue: q0, priorityClassName: priority-20}
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: j3-b}
    spec:
      replicas: 1
      selector:
        matchLabels: {app: j3-b, team: y}
      template:
        metadata:
          labels: {app: j3-b, team: y}
          annotations: {volcano.sh/preemptable: 'false', scheduling.k8s.io/group-name: j3, volcano.sh/task-spec: b}
        spec:
          containers:
          - name: main
            image: pause
            resources:
              requests: {cpu: '1', nvidia.com/gpu: '1'}
              limits: {nvidia.com/gpu: '1'}
          schedulerName: pumice
          terminationGracePeriodSeconds: 5
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: Queue
    metadata: {name: q2}
    spec:
      parent: root
      weight: 1
      guarantee:
        resource: {nvidia.com/gpu: '3'}
      deserved: {cpu: '4', nvidia.com/gpu: '3'}
  seconds: 100
  restart: false
  faults: []
