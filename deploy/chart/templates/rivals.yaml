{{- /* Two programs that do the same work undo each other's. Only those under their default names are found here. */}}
{{- if .Values.refuseRivals }}
{{- $rivals := dict
  "volcano-system/volcano-scheduler" (include "pumice.schedulerNames" . | splitList "," | has "volcano")
  "volcano-system/volcano-controllers" .Values.controllers.volcano
  "kueue-system/kueue-controller-manager" .Values.controllers.kueue }}
{{- range $rival, $replaced := $rivals }}
{{- if and $replaced (dig "spec" "replicas" 0 (lookup "apps/v1" "Deployment" (dir $rival) (base $rival))) }}
{{- fail (printf "the Deployment %s is running, and Pumice would do the same work; `pumice migrate` prints how to switch, and docs/install.md how to run beside it" $rival) }}
{{- end }}
{{- end }}
{{- /* Kubernetes' garbage collector asks for the newest version, which only Kueue's webhook can make of an older one. */}}
{{- $workloads := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "workloads.kueue.x-k8s.io" }}
{{- if and .Values.controllers.kueue (eq (dig "spec" "conversion" "strategy" "" $workloads) "Webhook") }}
{{- range $workloads.spec.versions }}
{{- if and (eq .name "v1beta2") .served (not .storage) }}
{{- fail "Kueue's CRDs still need its conversion webhook; `pumice migrate` prints the commands that end this" }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
