{{- if .Values.metrics.enabled }}
apiVersion: v1
kind: Service
metadata:
  {{- include "pumice.metadata" . | nindent 2 }}
  annotations:
    prometheus.io/scrape: "true"
    prometheus.io/port: {{ .Values.metrics.port | quote }}
spec:
  selector:
    {{- include "pumice.selector" . | nindent 4 }}
  ports:
  - {name: metrics, port: {{ .Values.metrics.port }}, targetPort: metrics}
{{- if .Values.metrics.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "pumice.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (include "pumice.labels" . | fromYaml) .Values.metrics.serviceMonitor.labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "pumice.selector" . | nindent 6 }}
  endpoints:
  - {port: metrics, honorLabels: true}
{{- end }}
{{- end }}
