{{- /* Two controllers of one project undo each other's work. Only those under their default names are found. */}}
{{- $deployments := dict "volcano" "volcano-system/volcano-controllers" "kueue" "kueue-system/kueue-controller-manager" }}
{{- range $project, $rival := $deployments }}
{{- if and $.Values.refuseRivals (get $.Values.controllers $project) }}
{{- if dig "spec" "replicas" 0 (lookup "apps/v1" "Deployment" (dir $rival) (base $rival)) }}
{{- fail (printf "the Deployment %s is running; scale it to 0, or set controllers.%s=false" $rival $project) }}
{{- end }}
{{- end }}
{{- end }}
