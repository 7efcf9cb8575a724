# In place of Volcano's scheduler and controllers, and of Kueue. Their CRDs and objects stay, as does Volcano's ConfigMap.
controllers: {volcano: true, kueue: true}
crds: {volcano: false, kueue: false}
existingConfigMap: volcano-system/volcano-scheduler-configmap
