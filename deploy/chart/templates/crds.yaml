{{- /* Templates rather than a crds/ folder, so that values choose them and upgrades reach them. */}}
{{- /* Without a cluster `lookup` finds nothing, and a CRD that is rendered then could replace Volcano's or Kueue's. */}}
{{- range $project, $wanted := .Values.crds }}
{{- if and $wanted (not (lookup "v1" "Namespace" "" "kube-system")) }}
# No CRDs are rendered without a cluster. If {{ title $project }}'s own are not installed, create deploy/crds/{{ $project }}.yaml.
{{- else if $wanted }}
{{- range regexSplit "(?m)^---\\s*$" ($.Files.Get (printf "files/crds/%s.yaml" $project)) -1 }}
{{- $crd := fromYaml . }}
{{- $found := lookup $crd.apiVersion $crd.kind "" $crd.metadata.name }}
{{- $owner := printf "%s/%s" (dig "metadata" "annotations" "meta.helm.sh/release-namespace" "" $found) (dig "metadata" "annotations" "meta.helm.sh/release-name" "" $found) }}
{{- if or (not $found) (eq $owner (printf "%s/%s" $.Release.Namespace $.Release.Name)) }}
---
{{ merge $crd (dict "metadata" (dict "annotations" (dict "helm.sh/resource-policy" "keep"))) | toYaml }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
