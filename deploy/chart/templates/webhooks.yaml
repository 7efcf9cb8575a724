{{- /* What all the webhooks have in common. `policy` says what happens while Pumice does not answer. */}}
{{- define "pumice.webhook" -}}
- name: {{ .name }}.pumice.dev
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: {{ .policy }}
  timeoutSeconds: {{ eq .policy "Fail" | ternary 10 3 }}
  {{- if eq .path "/mutate" }}
  reinvocationPolicy: IfNeeded
  {{- end }}
  clientConfig:
    service:
      namespace: {{ quote .top.Release.Namespace }}
      name: {{ include "pumice.webhooks" .top }}
      port: {{ .top.Values.webhooks.port }}
      path: {{ .path }}
  namespaceSelector:
    matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, {{ quote .top.Release.Namespace }}]}
  {{- if .labelled }}
  objectSelector:
    matchExpressions:
    - {key: kueue.x-k8s.io/queue-name, operator: Exists}
  {{- end }}
  matchConditions:
  {{- if eq .policy "Fail" }}
  - name: could-start-without-quota
    expression: >-
      !(has(object.spec) && (
        (has(object.spec.suspend) && object.spec.suspend == true) ||
        (has(object.spec.schedulingGates) && object.spec.schedulingGates.exists(gate, gate.name == "kueue.x-k8s.io/admission"))
      ))
  - name: is-new-or-changes-its-pods
    expression: >-
      oldObject == null || object.spec != oldObject.spec ||
      has(object.metadata.labels) && "kueue.x-k8s.io/queue-name" in object.metadata.labels &&
      !(has(oldObject.metadata.labels) && "kueue.x-k8s.io/queue-name" in oldObject.metadata.labels)
  {{- else }}
  - name: not-from-pumice
    expression: request.userInfo.username != "system:serviceaccount:{{ .top.Release.Namespace }}:{{ include "pumice.name" .top }}"
  {{- end }}
{{- end }}

{{- define "pumice.webhookConfiguration" -}}
name: {{ include "pumice.webhooks" . }}.{{ .Release.Namespace }}
labels:
  {{- include "pumice.labels" . | nindent 2 }}
{{- if .Values.webhooks.certManager.enabled }}
annotations:
  cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ include "pumice.webhooks" . }}
{{- end }}
{{- end }}

{{- if include "pumice.webhooks" . }}
{{- $mutate := dict "top" . "path" "/mutate" "policy" "Ignore" }}
{{- $validate := dict "top" . "path" "/validate" "policy" "Ignore" }}
apiVersion: v1
kind: Service
metadata:
  {{- include "pumice.webhookObject" . | nindent 2 }}
spec:
  selector:
    {{- include "pumice.selector" . | nindent 4 }}
  ports:
  - {name: webhooks, port: {{ .Values.webhooks.port }}, targetPort: webhooks}
---
# Pumice fills in the caBundle, and the rules of the `operators` webhooks: one for each kind of job that it serves.
# Only the two `queued` webhooks refuse anything while Pumice is down: what has a queue label and could start at once.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  {{- include "pumice.webhookConfiguration" . | nindent 2 }}
webhooks:
{{ include "pumice.webhook" (merge (dict "name" "defaults") $mutate) }}
  rules:
  {{- if .Values.controllers.volcano }}
  - {apiGroups: [batch.volcano.sh], apiVersions: [v1alpha1], resources: [jobs], operations: [CREATE, UPDATE]}
  - {apiGroups: [scheduling.volcano.sh], apiVersions: [v1beta1], resources: [queues], operations: [CREATE]}
  {{- end }}
  {{- if .Values.controllers.kueue }}
  - {apiGroups: [kueue.x-k8s.io], apiVersions: [v1beta2, v1beta1], resources: [clusterqueues, resourceflavors], operations: [CREATE]}
{{- range $name, $settings := dict "any" (dict) "queued" (dict "policy" "Fail" "labelled" true) }}
{{ include "pumice.webhook" (merge (dict "name" (printf "built-in.%s" $name)) $settings $mutate) }}
  rules:
  - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  - {apiGroups: [batch], apiVersions: [v1], resources: [jobs], operations: [CREATE]}
  - {apiGroups: [apps], apiVersions: [v1], resources: [deployments, statefulsets], operations: [CREATE, UPDATE]}
{{ include "pumice.webhook" (merge (dict "name" (printf "operators.%s" $name)) $settings $mutate) }}
{{- end }}
  {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  {{- include "pumice.webhookConfiguration" . | nindent 2 }}
webhooks:
{{ include "pumice.webhook" (merge (dict "name" "checks") $validate) }}
  rules:
  {{- if .Values.controllers.volcano }}
  - {apiGroups: [batch.volcano.sh], apiVersions: [v1alpha1], resources: [cronjobs, jobs], operations: [CREATE, UPDATE]}
  - {apiGroups: [scheduling.volcano.sh], apiVersions: [v1beta1], resources: [podgroups], operations: [CREATE, UPDATE]}
  - {apiGroups: [scheduling.volcano.sh], apiVersions: [v1beta1], resources: [queues], operations: [CREATE, UPDATE, DELETE]}
  - {apiGroups: [topology.volcano.sh], apiVersions: [v1alpha1], resources: [hypernodes], operations: [CREATE, UPDATE]}
  {{- end }}
  {{- if .Values.controllers.kueue }}
  - apiGroups: [kueue.x-k8s.io]
    apiVersions: [v1beta2, v1beta1]
    resources: [clusterqueues, cohorts, localqueues, resourceflavors, workloads, workloads/status]
    operations: [CREATE, UPDATE]
{{ include "pumice.webhook" (merge (dict "name" "built-in.checks" "labelled" true) $validate) }}
  rules:
  - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE, UPDATE]}
  - {apiGroups: [batch], apiVersions: [v1], resources: [jobs], operations: [CREATE, UPDATE]}
  - {apiGroups: [apps], apiVersions: [v1], resources: [deployments, statefulsets], operations: [CREATE, UPDATE]}
{{ include "pumice.webhook" (merge (dict "name" "operators.checks" "labelled" true) $validate) }}
  {{- end }}
{{- end }}
