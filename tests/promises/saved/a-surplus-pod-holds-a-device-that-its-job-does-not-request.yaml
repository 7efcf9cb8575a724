# A shared claim's device is part of what a victim frees, but of no pod's request.
conf:
  actions: enqueue, allocate, reclaim, gangpreempt
  tiers:
  - plugins:
    - {name: gang}
    - {name: predicates}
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
  - apiVersion: resource.k8s.io/v1
    kind: DeviceClass
    metadata: {name: gpu}
    spec:
      selectors:
      - cel: {expression: device.driver == "gpu.example.com"}
  - apiVersion: resource.k8s.io/v1
    kind: ResourceClaimTemplate
    metadata: {name: all, namespace: default}
    spec:
      spec:
        devices:
          requests:
          - name: r0
            exactly:
              deviceClassName: gpu
              selectors:
              - cel: {expression: 'device.attributes["gpu.example.com"].model == "l4"'}
              allocationMode: All
  - apiVersion: resource.k8s.io/v1
    kind: ResourceClaim
    metadata: {name: team-a, namespace: default}
    spec:
      devices:
        requests:
        - name: r0
          exactly: {deviceClassName: gpu}
  - apiVersion: v1
    kind: Node
    metadata: {name: n0}
    status:
      allocatable: {cpu: '4'}
  - apiVersion: resource.k8s.io/v1
    kind: ResourceSlice
    metadata: {name: n0}
    spec:
      devices:
      - name: d0
        attributes:
          model: {string: l4}
          numa: {int: 0}
      - name: d1
        attributes:
          model: {string: a100}
          numa: {int: 0}
      nodeName: n0
      driver: gpu.example.com
      pool: {name: n0, generation: 1, resourceSliceCount: 1}
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: Queue
    metadata: {name: a}
    spec:
      deserved: {deviceclass/gpu: '2'}
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: Queue
    metadata: {name: b}
    spec:
      deserved: {deviceclass/gpu: '2'}
  seconds: 100
  restart: false
  faults: []
- objects:
  - apiVersion: batch.volcano.sh/v1alpha1
    kind: Job
    metadata: {name: job-0}
    spec:
      schedulerName: pumice
      queue: b
      minAvailable: 1
      priorityClassName: priority-10
      tasks:
      - name: task-0
        replicas: 2
        template:
          spec:
            containers:
            - name: main
              image: pause
              resources:
                requests: {cpu: '1'}
            schedulerName: pumice
            restartPolicy: Never
            terminationGracePeriodSeconds: 0
            resourceClaims:
            - {name: all, resourceClaimTemplateName: all}
  seconds: 100
  restart: false
  faults: []
- objects:
  - apiVersion: batch.volcano.sh/v1alpha1
    kind: Job
    metadata: {name: job-4}
    spec:
      schedulerName: pumice
      queue: a
      minAvailable: 1
      priorityClassName: priority-0
      tasks:
      - name: task-0
        replicas: 1
        template:
          spec:
            containers:
            - name: main
              image: pause
              resources:
                requests: {cpu: '1'}
            schedulerName: pumice
            restartPolicy: Never
            terminationGracePeriodSeconds: 0
      - name: task-1
        replicas: 2
        template:
          spec:
            containers:
            - name: main
              image: pause
              resources:
                requests: {cpu: '1'}
            schedulerName: pumice
            restartPolicy: Never
            terminationGracePeriodSeconds: 10
            resourceClaims:
            - {name: team-a, resourceClaimName: team-a}
  seconds: 100
  restart: false
  faults: []
