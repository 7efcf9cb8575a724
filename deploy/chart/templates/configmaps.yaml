{{- if and .Values.conf .Values.existingConfigMap }}
{{- fail "give conf or existingConfigMap, not both" }}
{{- end }}
{{- if contains "\x00" .Values.conf }}
{{- fail "conf is not UTF-8; save the file as UTF-8" }}
{{- end }}
{{- if not .Values.existingConfigMap }}
# Pumice fills this one. It is here so that uninstalling removes it.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "pumice.name" . }}-last-good
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "pumice.labels" . | nindent 4 }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "pumice.metadata" . | nindent 2 }}
data:
  {{- /* A BOM or a CR would turn the text into one quoted line, which is hard to edit. */}}
  {{- $conf := .Values.conf | default (.Files.Get "files/default.conf") | trimPrefix "\ufeff" | replace "\r\n" "\n" }}
  {{- dict "scheduler.conf" $conf | toYaml | nindent 2 }}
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
