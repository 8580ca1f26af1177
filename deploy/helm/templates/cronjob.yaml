{{- if .Values.cronJob.enabled -}}
{{- $job := .Values.cronJob -}}
{{- $name := printf "%s-job" (include "configsvc.name" .) -}}
{{- $url := include "configsvc.url" . -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  labels: {{- include "configsvc.labels" . | nindent 4 }}
automountServiceAccountToken: false
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ $name }}
  labels: {{- include "configsvc.labels" . | nindent 4 }}
spec:
  schedule: {{ quote $job.schedule }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      # Raise it only for a job that is safe to repeat.
      backoffLimit: 0
      template:
        metadata:
          labels: {{- include "configsvc.labels" . | nindent 12 }}
        spec:
          serviceAccountName: {{ $name }}
          restartPolicy: Never
          enableServiceLinks: false
          imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
          securityContext: {{- include "configsvc.podSecurity" . | nindent 12 }}
          containers:
            - name: job
              image: {{ required "Set cronJob.image to an image with ctx and the job." $job.image | quote }}
              command:
                - ctx
                - run
                - {{ required "Set cronJob.environment." $job.environment | printf "--env=%s" | quote }}
                - {{ required "Set cronJob.job." $job.job | printf "--job=%s" | quote }}
                - "--"
              {{- if not $job.command }}{{ fail "Set cronJob.command." }}{{ end }}
              args: {{ toJson $job.command }}
              env:
                - {name: CTX_URL, value: {{ quote $url }}}
                - {name: CTX_IDENTITY_TOKEN_FILE, value: /var/run/configsvc/token}
                {{- with .Values.env.CTX_PROJECT }}
                - {name: CTX_PROJECT, value: {{ quote . }}}
                {{- end }}
                {{- if $job.caConfigMap }}
                - {name: CTX_CA_FILE, value: /var/run/configsvc/ca.crt}
                {{- end }}
                {{- if and .Values.plainHttp (hasPrefix "http:" $url) }}
                - {name: CTX_ALLOW_HTTP, value: "1"}
                {{- end }}
              securityContext: {{- include "configsvc.containerSecurity" . | nindent 16 }}
              volumeMounts:
                - {name: configsvc, mountPath: /var/run/configsvc, readOnly: true}
                - {name: tmp, mountPath: /tmp}
          volumes:
            - {name: tmp, emptyDir: {}}
            - name: configsvc
              projected:
                sources:
                  - serviceAccountToken: {path: token, audience: {{ $job.audience | default $url | quote }}, expirationSeconds: 600}
                  {{- with $job.caConfigMap }}
                  - configMap:
                      name: {{ quote . }}
                      items: [{key: ca.crt, path: ca.crt}]
                  {{- end }}
{{- end }}
