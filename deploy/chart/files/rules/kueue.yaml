# Standing in for Kueue.
- {apiGroups: [""], resources: [limitranges], verbs: [list, watch]}
- {apiGroups: [apps], resources: [deployments], verbs: [list, watch]}
# Jobs are deleted only under objectRetentionPolicies.
- {apiGroups: [batch], resources: [jobs], verbs: [delete, patch]}
- {apiGroups: [batch], resources: [jobs/status], verbs: [patch]}
- {apiGroups: [jobset.x-k8s.io], resources: [jobsets], verbs: [delete, list, patch, watch]}
- {apiGroups: [kubeflow.org], resources: [jaxjobs, mpijobs, paddlejobs, pytorchjobs, tfjobs, xgboostjobs], verbs: [delete, list, patch, watch]}
- {apiGroups: [kueue.x-k8s.io], resources: [admissionchecks, clusterqueues, resourceflavors, topologies], verbs: [list, patch, watch]}
- {apiGroups: [kueue.x-k8s.io], resources: [clusterqueues/status, cohorts/status, localqueues/status, workloads/status], verbs: [patch]}
- {apiGroups: [kueue.x-k8s.io], resources: [cohorts, localqueues, workloadpriorityclasses], verbs: [list, watch]}
- {apiGroups: [kueue.x-k8s.io], resources: [workloads], verbs: [create, delete, list, patch, watch]}
- {apiGroups: [leaderworkerset.x-k8s.io], resources: [leaderworkersets], verbs: [list, watch]}
- {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [list, watch]}
- {apiGroups: [ray.io], resources: [rayclusters, rayjobs, rayservices], verbs: [delete, list, patch, watch]}
- {apiGroups: [sparkoperator.k8s.io], resources: [sparkapplications], verbs: [delete, list, patch, watch]}
- {apiGroups: [trainer.kubeflow.org], resources: [clustertrainingruntimes, trainingruntimes], verbs: [list, watch]}
- {apiGroups: [trainer.kubeflow.org], resources: [trainjobs], verbs: [delete, list, patch, watch]}
- {apiGroups: [workload.codeflare.dev], resources: [appwrappers], verbs: [delete, list, patch, watch]}
# Some clusters ask for these of whoever gives an object such an owner.
- {apiGroups: [""], resources: [pods/finalizers], verbs: [update]}
- {apiGroups: [apps], resources: [statefulsets/finalizers], verbs: [update]}
- {apiGroups: [batch], resources: [jobs/finalizers], verbs: [update]}
- {apiGroups: [jobset.x-k8s.io], resources: [jobsets/finalizers], verbs: [update]}
- {apiGroups: [kubeflow.org], resources: [jaxjobs/finalizers, mpijobs/finalizers, paddlejobs/finalizers, pytorchjobs/finalizers, tfjobs/finalizers, xgboostjobs/finalizers], verbs: [update]}
- {apiGroups: [leaderworkerset.x-k8s.io], resources: [leaderworkersets/finalizers], verbs: [update]}
- {apiGroups: [ray.io], resources: [rayclusters/finalizers, rayjobs/finalizers, rayservices/finalizers], verbs: [update]}
- {apiGroups: [sparkoperator.k8s.io], resources: [sparkapplications/finalizers], verbs: [update]}
- {apiGroups: [trainer.kubeflow.org], resources: [trainjobs/finalizers], verbs: [update]}
- {apiGroups: [workload.codeflare.dev], resources: [appwrappers/finalizers], verbs: [update]}
