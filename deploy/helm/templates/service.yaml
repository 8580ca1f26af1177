apiVersion: v1
kind: Service
metadata:
  name: {{ include "configsvc.name" . }}
  labels: {{- include "configsvc.selector" . | nindent 4 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "configsvc.selector" . | nindent 4 }}
  ports:
    - name: {{ include "configsvc.scheme" . }}
      appProtocol: {{ include "configsvc.scheme" . }}
      port: 8470
      targetPort: api
