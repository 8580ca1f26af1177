apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "configsvc.name" . }}
  labels: {{- include "configsvc.selector" . | nindent 4 }}
  annotations: {{ toJson .Values.serviceAccount.annotations }}
