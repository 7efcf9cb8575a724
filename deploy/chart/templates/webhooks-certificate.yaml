{{- with $name := include "pumice.webhooks" . }}
{{- if not $.Values.webhooks.certManager.enabled }}
# Pumice fills this one. It is here so that uninstalling removes it.
apiVersion: v1
kind: Secret
metadata:
  {{- include "pumice.webhookObject" $ | nindent 2 }}
{{- else }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "pumice.webhookObject" $ | nindent 2 }}
spec:
  secretName: {{ $name }}-issued
  dnsNames: [{{ $name }}.{{ $.Release.Namespace }}.svc]
  issuerRef: {{ $.Values.webhooks.certManager.issuerRef | default (dict "name" $name) | toJson }}
{{- if not $.Values.webhooks.certManager.issuerRef }}
---
# A lasting authority, so that the caBundle need not change at the moment when a pod's certificate does.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "pumice.webhookObject" $ | nindent 2 }}
spec:
  ca: {secretName: {{ $name }}-ca}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "pumice.webhookObject" $ | fromYaml | merge (dict "name" (printf "%s-ca" $name)) | toYaml | nindent 2 }}
spec:
  isCA: true
  commonName: pumice
  duration: 87600h
  privateKey: {rotationPolicy: Never}
  secretName: {{ $name }}-ca
  issuerRef: {name: {{ $name }}-ca}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "pumice.webhookObject" $ | fromYaml | merge (dict "name" (printf "%s-ca" $name)) | toYaml | nindent 2 }}
spec:
  selfSigned: {}
{{- end }}
{{- end }}
{{- end }}
