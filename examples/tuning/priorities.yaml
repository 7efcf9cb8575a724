# One class for each value of the trace's `qos` column. Best-effort work gives way to all the rest.
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: ls}, value: 100}
---
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: guaranteed}, value: 100}
---
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: burstable}, value: 100}
---
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: be}, value: 0}
