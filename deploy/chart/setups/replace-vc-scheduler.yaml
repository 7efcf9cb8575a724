# In place of vc-scheduler only. Volcano's CRDs, controllers, webhooks and ConfigMap stay.
schedulerNames: [volcano]
controllers: {volcano: false, kueue: false}
crds: {volcano: false, kueue: false}
existingConfigMap: volcano-system/volcano-scheduler-configmap
# vc-scheduler's own Lease: if it elects a leader, the two never decide at once.
lease: {name: volcano, namespace: volcano-system}
