{{- if .Values.ingress.host -}}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ include "configsvc.name" . }}
  labels: {{- include "configsvc.selector" . | nindent 4 }}
  annotations: {{ toJson .Values.ingress.annotations }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  tls:
    - hosts: [{{ quote .Values.ingress.host }}]
      {{- with .Values.ingress.secretName }}
      secretName: {{ quote . }}
      {{- end }}
  rules:
    - host: {{ quote .Values.ingress.host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: {{ include "configsvc.name" . }}
                port: {number: 8470}
{{- end }}
