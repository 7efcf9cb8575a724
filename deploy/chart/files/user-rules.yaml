# What Kubernetes' roles view, edit and admin gain where Pumice stands in for a project's controllers.
# Kubernetes adds view to edit, and edit to admin. Cluster-scoped kinds need a ClusterRoleBinding to take effect.
volcano:
  view:
  - {apiGroups: [batch.volcano.sh], resources: [cronjobs, cronjobs/status, jobs, jobs/status], verbs: [get, list, watch]}
  - {apiGroups: [scheduling.volcano.sh], resources: [podgroups], verbs: [get, list, watch]}
  # No Commands: one in any namespace can close any Queue.
  edit:
  - {apiGroups: [batch.volcano.sh], resources: [cronjobs, jobs], verbs: [create, delete, deletecollection, patch, update]}
  - {apiGroups: [scheduling.volcano.sh], resources: [podgroups], verbs: [create, delete, deletecollection, patch, update]}
  admin:
  - {apiGroups: [scheduling.volcano.sh], resources: [queues], verbs: [get, list, watch]}
# Reading only, as with Kueue: whoever writes a Workload or a LocalQueue chooses what quota is charged.
kueue:
  view:
  - {apiGroups: [jobset.x-k8s.io], resources: [jobsets], verbs: [get, list, watch]}
  - {apiGroups: [kubeflow.org], resources: [jaxjobs, mpijobs, paddlejobs, pytorchjobs, tfjobs, xgboostjobs], verbs: [get, list, watch]}
  - {apiGroups: [kueue.x-k8s.io], resources: [localqueues, localqueues/status, workloads, workloads/status], verbs: [get, list, watch]}
  - {apiGroups: [leaderworkerset.x-k8s.io], resources: [leaderworkersets], verbs: [get, list, watch]}
  - {apiGroups: [ray.io], resources: [rayclusters, rayjobs, rayservices], verbs: [get, list, watch]}
  - {apiGroups: [sparkoperator.k8s.io], resources: [sparkapplications], verbs: [get, list, watch]}
  - {apiGroups: [trainer.kubeflow.org], resources: [trainjobs], verbs: [get, list, watch]}
  - {apiGroups: [workload.codeflare.dev], resources: [appwrappers], verbs: [get, list, watch]}
  admin:
  - {apiGroups: [kueue.x-k8s.io], resources: [clusterqueues, cohorts, resourceflavors, topologies], verbs: [get, list, watch]}
