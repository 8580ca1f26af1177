apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "configsvc.name" . }}
  labels: {{- include "configsvc.selector" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "configsvc.selector" . | nindent 6 }}
