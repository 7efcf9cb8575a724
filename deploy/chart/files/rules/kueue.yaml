# Standing in for Kueue.
- {apiGroups: [""], resources: [limitranges], verbs: [list, watch]}
- {apiGroups: [apps], resources: [deployments], verbs: [list, watch]}
- {apiGroups: [batch], resources: [jobs, jobs/status], verbs: [patch]}
- {apiGroups: [jobset.x-k8s.io], resources: [jobsets], verbs: [list, patch, watch]}
- {apiGroups: [kubeflow.org], resources: [mpijobs, pytorchjobs, tfjobs], verbs: [list, patch, watch]}
- {apiGroups: [kueue.x-k8s.io], resources: [admissionchecks, clusterqueues, resourceflavors, topologies], verbs: [list, patch, watch]}
- {apiGroups: [kueue.x-k8s.io], resources: [clusterqueues/status, cohorts/status, localqueues/status, workloads/status], verbs: [patch]}
- {apiGroups: [kueue.x-k8s.io], resources: [cohorts, localqueues, workloadpriorityclasses], verbs: [list, watch]}
- {apiGroups: [kueue.x-k8s.io], resources: [workloads], verbs: [create, delete, list, patch, watch]}
- {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [list, watch]}
- {apiGroups: [ray.io], resources: [rayclusters, rayjobs], verbs: [list, patch, watch]}
# Some clusters ask for these of whoever gives an object such an owner.
- {apiGroups: [""], resources: [pods/finalizers], verbs: [update]}
- {apiGroups: [apps], resources: [statefulsets/finalizers], verbs: [update]}
- {apiGroups: [batch], resources: [jobs/finalizers], verbs: [update]}
- {apiGroups: [jobset.x-k8s.io], resources: [jobsets/finalizers], verbs: [update]}
- {apiGroups: [kubeflow.org], resources: [mpijobs/finalizers, pytorchjobs/finalizers, tfjobs/finalizers], verbs: [update]}
- {apiGroups: [ray.io], resources: [rayclusters/finalizers, rayjobs/finalizers], verbs: [update]}
