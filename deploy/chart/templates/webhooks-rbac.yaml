{{- with $name := include "pumice.webhooks" . }}
{{- $global := printf "%s:%s" $.Release.Namespace $name -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $global | quote }}
  labels:
    {{- include "pumice.labels" $ | nindent 4 }}
rules:
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
  resourceNames: [{{ $name }}.{{ $.Release.Namespace }}]
  verbs: [get, list, patch, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $global | quote }}
  labels:
    {{- include "pumice.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $global | quote }}}
{{ include "pumice.subjects" $ }}
{{- if not $.Values.webhooks.certManager.enabled }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "pumice.webhookObject" $ | nindent 2 }}
rules:
- {apiGroups: [""], resources: [secrets], resourceNames: [{{ $name }}], verbs: [create, get, list, patch, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "pumice.webhookObject" $ | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
{{ include "pumice.subjects" $ }}
{{- end }}
{{- end }}
