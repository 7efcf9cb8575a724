# Four nodes with 8 GPUs each, shared by two teams that each deserve half.
apiVersion: v1
kind: List
items:
  - {apiVersion: v1, kind: Node, metadata: {name: gpu-1}, status: &node {allocatable: {cpu: 64, memory: 512Gi, nvidia.com/gpu: 8, pods: 110}}}
  - {apiVersion: v1, kind: Node, metadata: {name: gpu-2}, status: *node}
  - {apiVersion: v1, kind: Node, metadata: {name: gpu-3}, status: *node}
  - {apiVersion: v1, kind: Node, metadata: {name: gpu-4}, status: *node}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: research}
spec:
  reclaimable: true
  deserved: {nvidia.com/gpu: 16}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: product}
spec:
  reclaimable: true
  deserved: {nvidia.com/gpu: 16}
