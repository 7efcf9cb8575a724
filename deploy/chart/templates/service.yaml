{{- if .Values.metrics.enabled }}
apiVersion: v1
kind: Service
metadata:
  {{- include "pumice.metadata" . | nindent 2 }}
  annotations:
    prometheus.io/scrape: "true"
    prometheus.io/scheme: {{ .Values.metrics.insecure | default false | ternary "http" "https" }}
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
  - port: metrics
    honorLabels: true
    {{- if not .Values.metrics.insecure }}
    scheme: https
    bearerTokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
    tlsConfig:
      {{- if .Values.metrics.serviceMonitor.tlsConfig }}
      {{- toYaml .Values.metrics.serviceMonitor.tlsConfig | nindent 6 }}
      {{- else if .Values.metrics.certificateSecret }}
      serverName: {{ include "pumice.name" . }}.{{ .Release.Namespace }}.svc
      ca: {secret: {name: {{ quote .Values.metrics.certificateSecret }}, key: ca.crt}}
      {{- else }}
      insecureSkipVerify: true
      {{- end }}
    {{- end }}
{{- end }}
{{- end }}
