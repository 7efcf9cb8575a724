{{- define "pumice.name" -}}
{{ ternary .Release.Name (printf "%s-pumice" .Release.Name) (contains "pumice" .Release.Name) | trunc 55 | trimSuffix "-" }}
{{- end }}

{{- define "pumice.selector" -}}
app.kubernetes.io/name: pumice
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "pumice.labels" -}}
{{ include "pumice.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{- define "pumice.metadata" -}}
name: {{ include "pumice.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "pumice.labels" . | nindent 2 }}
{{- end }}

{{- define "pumice.configMap" -}}
{{- if and .Values.existingConfigMap (not (regexMatch "^[^/]+/[^/]+$" .Values.existingConfigMap)) }}
{{- fail "existingConfigMap must be NAMESPACE/NAME" }}
{{- end -}}
{{ .Values.existingConfigMap | default (printf "%s/%s" .Release.Namespace (include "pumice.name" .)) }}
{{- end }}

{{- /* Separated by commas. Where Pumice stands in for Volcano's controllers, no Volcano runs to serve its name. */}}
{{- define "pumice.schedulerNames" -}}
{{ .Values.schedulerNames | join "," | default (ternary "pumice,volcano" "pumice" .Values.controllers.volcano) }}
{{- end }}

{{- define "pumice.lease" -}}
{{ .Values.lease.namespace | default .Release.Namespace }}/{{ .Values.lease.name | default (include "pumice.name" .) }}
{{- end }}

{{- /* The name of the webhooks' Service and Secret; empty if they are off. */}}
{{- define "pumice.webhooks" -}}
{{- if and .Values.webhooks.enabled (or .Values.controllers.volcano .Values.controllers.kueue) -}}
{{ include "pumice.name" . | trunc 54 | trimSuffix "-" }}-webhooks
{{- end }}
{{- end }}

{{- define "pumice.webhookObject" -}}
name: {{ include "pumice.webhooks" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "pumice.labels" . | nindent 2 }}
{{- end }}

{{- define "pumice.subjects" -}}
subjects:
- kind: ServiceAccount
  name: {{ include "pumice.name" . }}
  namespace: {{ .Release.Namespace | quote }}
{{- end }}
