{{- include "configsvc.check" . -}}
{{- $scheme := include "configsvc.scheme" . | upper -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "configsvc.name" . }}
  labels: {{- include "configsvc.selector" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- include "configsvc.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "configsvc.selector" . | nindent 8 }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      serviceAccountName: {{ include "configsvc.name" . }}
      automountServiceAccountToken: {{ .Values.serviceAccount.automountToken }}
      # A Service named ctx-server would otherwise set CTX_SERVER_PORT to a URL.
      enableServiceLinks: false
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "configsvc.selector" . | nindent 14 }}
      terminationGracePeriodSeconds: {{ .Values.terminationGracePeriodSeconds }}
      securityContext: {{- include "configsvc.podSecurity" . | nindent 8 }}
      containers:
        - name: server
          image: {{ required "Set image to the one that you built from deploy/Dockerfile." .Values.image | quote }}
          command: [ctx, serve]
          env:
            - {name: CTX_SERVER_HOST, value: 0.0.0.0}
            - {name: CTX_SERVER_PORT, value: "8470"}
            - name: CTX_DATABASE_URL
              valueFrom:
                secretKeyRef:
                  name: {{ required "Set database.secretName to the Secret that holds PostgreSQL's URL." .Values.database.secretName | quote }}
                  key: {{ quote .Values.database.key }}
            {{- if .Values.tls.secretName }}
            - {name: CTX_SERVER_TLS_CERT, value: /etc/configsvc/tls/tls.crt}
            - {name: CTX_SERVER_TLS_KEY, value: /etc/configsvc/tls/tls.key}
            {{- end }}
            {{- with include "configsvc.publicUrl" . }}
            - {name: CTX_SERVER_PUBLIC_URL, value: {{ quote . }}}
            {{- end }}
            {{- range $name, $value := .Values.env }}
            {{- /* As JSON, a large number is not written as 1e+06. */}}
            - name: {{ quote $name }}
              value: {{ ternary $value (toJson $value) (kindIs "string" $value) | quote }}
            {{- end }}
          envFrom: {{ toJson .Values.envFrom }}
          ports:
            - {name: api, containerPort: 8470}
          # The first start of a new version migrates the store.
          startupProbe:
            httpGet: {path: /healthz, port: api, scheme: {{ $scheme }}}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 300
          # It does not ask the database, whose outage a restart would not mend.
          livenessProbe:
            httpGet: {path: /healthz, port: api, scheme: {{ $scheme }}}
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: api, scheme: {{ $scheme }}}
            timeoutSeconds: 10
          lifecycle:
            # New connections still arrive until every node knows that the pod is stopping.
            preStop:
              exec: {command: [sleep, "5"]}
          resources: {{ toJson .Values.resources }}
          securityContext: {{- include "configsvc.containerSecurity" . | nindent 12 }}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            {{- if .Values.tls.secretName }}
            - {name: tls, mountPath: /etc/configsvc/tls, readOnly: true}
            {{- end }}
            {{- range .Values.volumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - {name: tmp, emptyDir: {}}
        {{- with .Values.tls.secretName }}
        - name: tls
          secret: {secretName: {{ quote . }}, defaultMode: 0440}
        {{- end }}
        {{- range .Values.volumes }}
        - {{ toJson . }}
        {{- end }}
