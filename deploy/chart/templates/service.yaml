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
{{- end }}
