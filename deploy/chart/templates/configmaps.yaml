{{- if not .Values.existingConfigMap }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "pumice.metadata" . | nindent 2 }}
data:
  scheduler.conf: |
    {{- .Values.conf | default (.Files.Get "files/default.conf") | trim | nindent 4 }}
{{- end }}
{{- with .Values.plugins.files }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "pumice.name" $ }}-plugins
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "pumice.labels" $ | nindent 4 }}
data:
  {{- toYaml . | nindent 2 }}
{{- end }}
