{{- $name := include "pumice.name" . }}
{{- $global := printf "%s:%s" .Release.Namespace $name -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "pumice.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $global | quote }}
  labels:
    {{- include "pumice.labels" . | nindent 4 }}
rules:
{{ .Files.Get "files/rules/scheduler.yaml" | trim }}
{{- range $project, $wanted := .Values.controllers }}
{{- if $wanted }}
{{ $.Files.Get (printf "files/rules/%s.yaml" $project) | trim }}
{{- end }}
{{- end }}
{{- with .Values.plugins.rules }}
{{ toYaml . }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $global | quote }}
  labels:
    {{- include "pumice.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $global | quote }}}
{{ include "pumice.subjects" . }}
{{- if and .Values.controllers.kueue .Values.viewOwners }}
---
# To see whether a pod's owner, of whatever kind, names a queue in vain. The role has no Secrets.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ printf "%s:owners" $global | quote }}
  labels:
    {{- include "pumice.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}
{{ include "pumice.subjects" . }}
{{- end }}
{{- range $purpose, $object := dict "conf" (include "pumice.configMap" .) "lease" (include "pumice.lease" .) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}-{{ $purpose }}
  namespace: {{ dir $object | quote }}
  labels:
    {{- include "pumice.labels" $ | nindent 4 }}
rules:
{{- if eq $purpose "conf" }}
- {apiGroups: [""], resources: [configmaps], resourceNames: [{{ base $object | quote }}], verbs: [list, watch]}
- {apiGroups: [""], resources: [configmaps], resourceNames: [{{ printf "%s-last-good" (base $object) | quote }}], verbs: [create, get, patch]}
- {apiGroups: [""], resources: [configmaps], resourceNames: [{{ printf "%s-state" (base $object) | quote }}], verbs: [create, get, patch]}
{{- else }}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ base $object | quote }}], verbs: [get, update]}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}-{{ $purpose }}
  namespace: {{ dir $object | quote }}
  labels:
    {{- include "pumice.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-{{ $purpose }}}
{{ include "pumice.subjects" $ }}
{{- end }}
