{{- if and .Values.metrics.enabled (not .Values.metrics.insecure) }}
{{- $global := printf "%s:%s" .Release.Namespace (include "pumice.name" .) -}}
# Lets Pumice ask the API server whose token a scrape has, and what that may do.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ printf "%s:auth-delegator" $global | quote }}
  labels:
    {{- include "pumice.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:auth-delegator"}
{{ include "pumice.subjects" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ printf "%s:metrics-reader" $global | quote }}
  labels:
    {{- include "pumice.labels" . | nindent 4 }}
rules:
- {nonResourceURLs: [/metrics], verbs: [get]}
{{- with .Values.metrics.readers }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ printf "%s:metrics-reader" $global | quote }}
  labels:
    {{- include "pumice.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ printf "%s:metrics-reader" $global | quote }}}
subjects:
{{- range . }}
- {kind: ServiceAccount, namespace: {{ dir . | quote }}, name: {{ base . | quote }}}
{{- end }}
{{- end }}
{{- end }}
