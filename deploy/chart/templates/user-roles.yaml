{{- if .Values.userRoles }}
{{- $byProject := .Files.Get "files/user-rules.yaml" | fromYaml }}
{{- range $role := list "view" "edit" "admin" }}
{{- $rules := list }}
{{- range $project, $wanted := $.Values.controllers }}
{{- if $wanted }}
{{- $rules = concat $rules (dig $project $role list $byProject) }}
{{- end }}
{{- end }}
{{- if $rules }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ printf "%s:%s:%s" $.Release.Namespace (include "pumice.name" $) $role | quote }}
  labels:
    {{- include "pumice.labels" $ | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-{{ $role }}: "true"
rules:
{{- range $rules }}
- {{ toJson . }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
