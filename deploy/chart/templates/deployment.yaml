{{- if and .Values.plugins.files .Values.plugins.volume }}
{{- fail "give plugins.files or plugins.volume, not both" }}
{{- end }}
{{- if and .Values.metrics.insecure .Values.metrics.certificateSecret }}
{{- fail "give metrics.insecure or metrics.certificateSecret, not both" }}
{{- end }}
{{- $certificate := and .Values.metrics.enabled .Values.metrics.certificateSecret }}
{{- $webhooks := include "pumice.webhooks" . }}
{{- $issued := and $webhooks .Values.webhooks.certManager.enabled }}
{{- $plugins := .Values.plugins.volume }}
{{- if .Values.plugins.files }}
{{- $plugins = dict "configMap" (dict "name" (printf "%s-plugins" (include "pumice.name" .))) }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "pumice.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels:
      {{- include "pumice.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "pumice.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "pumice.name" . }}
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      topologySpreadConstraints:
      - topologyKey: kubernetes.io/hostname
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels:
            {{- include "pumice.selector" . | nindent 12 }}
      {{- range $key := list "priorityClassName" "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $key }}
      {{- dict $key . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      containers:
      - name: pumice
        image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
        imagePullPolicy: {{ .Values.image.pullPolicy }}
        args:
        - run
        {{- range include "pumice.schedulerNames" . | splitList "," }}
        - --scheduler-name={{ . }}
        {{- end }}
        {{- range $project, $wanted := .Values.controllers }}
        {{- if $wanted }}
        - --controllers={{ $project }}
        {{- end }}
        {{- end }}
        {{- range .Values.managedNodes }}
        - {{ printf "--node-selector=%s" . | quote }}
        {{- end }}
        - --scheduler-configmap={{ include "pumice.configMap" . }}
        {{- if $plugins }}
        - --plugins-dir=/plugins
        {{- end }}
        - --leader-elect
        - --leader-elect-resource-namespace={{ include "pumice.lease" . | dir }}
        - --leader-elect-resource-name={{ include "pumice.lease" . | base }}
        - --enable-healthz
        - --healthz-address=:{{ .Values.healthPort }}
        {{- if .Values.metrics.enabled }}
        - --enable-metrics
        - --listen-address=:{{ .Values.metrics.port }}
        {{- if not .Values.metrics.insecure }}
        - --metrics-secure
        {{- end }}
        {{- end }}
        {{- if $certificate }}
        - --metrics-cert-dir=/metrics-tls
        {{- end }}
        {{- if $webhooks }}
        - --enable-webhooks
        - --webhook-address=:{{ .Values.webhooks.port }}
        - --webhook-service={{ .Release.Namespace }}/{{ $webhooks }}
        {{- end }}
        {{- if $issued }}
        - --webhook-cert-dir=/webhooks-tls
        {{- end }}
        - --log-format={{ .Values.logFormat }}
        {{- range .Values.extraArgs }}
        - {{ quote . }}
        {{- end }}
        {{- with .Values.extraEnv }}
        env:
        {{- toYaml . | nindent 8 }}
        {{- end }}
        ports:
        - {name: health, containerPort: {{ .Values.healthPort }}}
        {{- if .Values.metrics.enabled }}
        - {name: metrics, containerPort: {{ .Values.metrics.port }}}
        {{- end }}
        {{- if $webhooks }}
        - {name: webhooks, containerPort: {{ .Values.webhooks.port }}}
        {{- end }}
        livenessProbe:
          httpGet: {path: /healthz, port: health}
          timeoutSeconds: 5
          failureThreshold: 9
        readinessProbe:
          httpGet: {path: /readyz, port: health}
          timeoutSeconds: 5
          periodSeconds: 5
        resources:
          {{- toYaml .Values.resources | nindent 10 }}
        securityContext:
          readOnlyRootFilesystem: true
          allowPrivilegeEscalation: false
          capabilities: {drop: [ALL]}
        volumeMounts:
        - {name: tmp, mountPath: /tmp}
        {{- if $plugins }}
        - {name: plugins, mountPath: /plugins, readOnly: true}
        {{- end }}
        {{- if $certificate }}
        - {name: metrics-tls, mountPath: /metrics-tls, readOnly: true}
        {{- end }}
        {{- if $issued }}
        - {name: webhooks-tls, mountPath: /webhooks-tls, readOnly: true}
        {{- end }}
        {{- with .Values.extraVolumeMounts }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- with .Values.plugins.sidecars }}
      {{- toYaml . | nindent 6 }}
      {{- end }}
      volumes:
      - {name: tmp, emptyDir: {medium: Memory, sizeLimit: 64Mi}}
      {{- if $plugins }}
      - name: plugins
        {{- toYaml $plugins | nindent 8 }}
      {{- end }}
      {{- if $certificate }}
      - {name: metrics-tls, secret: {secretName: {{ quote $certificate }}}}
      {{- end }}
      {{- if $issued }}
      - {name: webhooks-tls, secret: {secretName: {{ $webhooks }}-issued}}
      {{- end }}
      {{- with .Values.extraVolumes }}
      {{- toYaml . | nindent 6 }}
      {{- end }}
{{- if gt (int .Values.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "pumice.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "pumice.selector" . | nindent 6 }}
{{- end }}
