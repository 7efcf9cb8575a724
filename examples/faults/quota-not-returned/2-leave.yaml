# language leaves the cohort, so its loan has no lender. Kueue lets it keep the GPUs. Here it gets a warning at once,
# and after the grace period the job of the lowest priority gives way.
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: language}
spec:
  namespaceSelector: {}
  resourceGroups:
  - coveredResources: [nvidia.com/gpu]
    flavors:
    - name: h100
      resources: [{name: nvidia.com/gpu, nominalQuota: 8}]
