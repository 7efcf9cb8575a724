# One spine with two racks of two 8-GPU nodes, and a priority class for work that cannot wait.
apiVersion: v1
kind: Node
metadata: {name: a1, labels: {example.com/rack: a}}
status: {allocatable: {cpu: "96", memory: 768Gi, nvidia.com/gpu: "8"}}
---
apiVersion: v1
kind: Node
metadata: {name: a2, labels: {example.com/rack: a}}
status: {allocatable: {cpu: "96", memory: 768Gi, nvidia.com/gpu: "8"}}
---
apiVersion: v1
kind: Node
metadata: {name: b1, labels: {example.com/rack: b}}
status: {allocatable: {cpu: "96", memory: 768Gi, nvidia.com/gpu: "8"}}
---
apiVersion: v1
kind: Node
metadata: {name: b2, labels: {example.com/rack: b}}
status: {allocatable: {cpu: "96", memory: 768Gi, nvidia.com/gpu: "8"}}
---
apiVersion: topology.volcano.sh/v1alpha1
kind: HyperNode
metadata: {name: rack-a}
spec:
  tier: 1
  tierName: rack
  members:
  - {type: Node, selector: {labelMatch: {matchLabels: {example.com/rack: a}}}}
---
apiVersion: topology.volcano.sh/v1alpha1
kind: HyperNode
metadata: {name: rack-b}
spec:
  tier: 1
  tierName: rack
  members:
  - {type: Node, selector: {regexMatch: {pattern: "^b[0-9]+$"}}}
---
apiVersion: topology.volcano.sh/v1alpha1
kind: HyperNode
metadata: {name: spine}
spec:
  tier: 2
  tierName: spine
  members:
  - {type: HyperNode, selector: {exactMatch: {name: rack-a}}}
  - {type: HyperNode, selector: {exactMatch: {name: rack-b}}}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: urgent}
value: 1000
