# Standing in for Volcano's controllers.
- {apiGroups: [""], resources: [configmaps, secrets, services], verbs: [create, delete, list, patch, watch]}
- {apiGroups: [""], resources: [persistentvolumeclaims, pods], verbs: [create]}
- {apiGroups: [batch.volcano.sh], resources: [cronjobs], verbs: [list, watch]}
- {apiGroups: [batch.volcano.sh], resources: [jobs], verbs: [create, delete]}
- {apiGroups: [batch.volcano.sh], resources: [cronjobs/status, jobs/status], verbs: [patch]}
- {apiGroups: [bus.volcano.sh], resources: [commands], verbs: [delete, list, watch]}
- {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [create, delete, list, patch, watch]}
- {apiGroups: [scheduling.volcano.sh], resources: [podgroups], verbs: [create, delete]}
- {apiGroups: [scheduling.volcano.sh], resources: [queues], verbs: [create, patch]}
# Some clusters ask for these of whoever gives an object such an owner.
- {apiGroups: [""], resources: [pods/finalizers], verbs: [update]}
- {apiGroups: [apps], resources: [daemonsets/finalizers, replicasets/finalizers, statefulsets/finalizers], verbs: [update]}
- {apiGroups: [batch, batch.volcano.sh], resources: [jobs/finalizers], verbs: [update]}
- {apiGroups: [batch.volcano.sh], resources: [cronjobs/finalizers], verbs: [update]}
