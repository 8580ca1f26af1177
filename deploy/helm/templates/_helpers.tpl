{{/* Short enough for "-job" to follow it in a CronJob's name, which has up to 52 characters. */}}
{{- define "configsvc.name" -}}
{{- $name := ternary .Release.Name (printf "%s-configsvc" .Release.Name) (contains "configsvc" .Release.Name) -}}
{{- $name | trunc 48 | trimSuffix "-" -}}
{{- end -}}

{{- define "configsvc.labels" -}}
app.kubernetes.io/name: configsvc
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "configsvc.selector" -}}
{{ include "configsvc.labels" . }}
app.kubernetes.io/component: server
{{- end -}}

{{- define "configsvc.scheme" -}}
{{- if .Values.tls.secretName -}} https {{- else -}} http {{- end -}}
{{- end -}}

{{- define "configsvc.publicUrl" -}}
{{- if .Values.publicUrl -}} {{ .Values.publicUrl }} {{- else if .Values.ingress.host -}} https://{{ .Values.ingress.host }} {{- end -}}
{{- end -}}

{{/* The address for runners. */}}
{{- define "configsvc.url" -}}
{{- $service := printf "%s://%s.%s.svc:8470" (include "configsvc.scheme" .) (include "configsvc.name" .) .Release.Namespace -}}
{{- include "configsvc.publicUrl" . | default $service -}}
{{- end -}}

{{- define "configsvc.podSecurity" -}}
runAsNonRoot: true
runAsUser: 65534
runAsGroup: 65534
fsGroup: 65534
seccompProfile: {type: RuntimeDefault}
{{- end -}}

{{- define "configsvc.containerSecurity" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities: {drop: [ALL]}
{{- end -}}

{{/* Refuses values that would expose a secret, or that the chart would contradict. */}}
{{- define "configsvc.check" -}}
{{- if not (or .Values.tls.secretName .Values.ingress.host .Values.plainHttp) -}}
{{- fail "Tokens and secrets would travel unencrypted. Set tls.secretName or ingress.host, or plainHttp if something else encrypts them." -}}
{{- end -}}
{{- if not (or .Values.tls.secretName .Values.plainHttp (eq .Values.service.type "ClusterIP")) -}}
{{- fail "This service.type would offer plain HTTP outside the cluster. Set tls.secretName, or plainHttp if something else encrypts it." -}}
{{- end -}}
{{- range $name, $_ := .Values.env -}}
{{- if regexMatch "^CTX_(DATABASE_URL|SERVER_(HOST|PORT|PUBLIC_URL|TLS_CERT|TLS_KEY))$" $name -}}
{{- fail (printf "The chart sets %s itself. Remove it from env, and see database, tls and publicUrl in values.yaml." $name) -}}
{{- else if regexMatch "(PASSWORD|SECRET|SECRET_ID|TOKEN|JWT|AGE_KEY|ACCESS_KEY)$" $name -}}
{{- fail (printf "env.%s would be readable in the Deployment. Put it in a Secret, and name that in envFrom." $name) -}}
{{- end -}}
{{- end -}}
{{- end -}}
