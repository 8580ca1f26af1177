# Required: the image that you built from deploy/Dockerfile, with its tag.
image: ""
imagePullSecrets: []
replicas: 2

# Required: the Secret, and its key, that holds a URL such as postgresql://ctx:PASSWORD@db.example.com/ctx.
database:
  secretName: ""
  key: url

# One of tls.secretName, ingress.host and plainHttp is required.
tls:
  # A Secret of the type kubernetes.io/tls. Restart the pods when it is renewed.
  secretName: ""
ingress:
  host: ""
  # The Secret with the host's certificate. Without one, the controller uses its default certificate.
  secretName: ""
  className: ""
  # The controller must wait more than 300 seconds for a response, and accept bodies of 128 MiB.
  # With tls.secretName, it must also use HTTPS to reach the pods.
  annotations: {}
# Set this if something else encrypts the traffic, such as a service mesh.
plainHttp: false

# The address that browsers use. The default is the ingress's.
publicUrl: ""

service:
  type: ClusterIP
  annotations: {}

# Settings that are not secret, such as CTX_SERVER_WORKERS: 2. A list or a mapping is passed as JSON.
env: {}
# Secret settings, such as CTX_AGE_KEY or VAULT_SECRET_ID: [{secretRef: {name: configsvc-keys}}]
envFrom: []
volumes: []
volumeMounts: []

serviceAccount:
  # For a cloud's workload identity.
  annotations: {}
  # Vault's Kubernetes login needs the pod's token.
  automountToken: false

resources:
  requests: {cpu: 250m, memory: 256Mi}
# Keep this 20 seconds above CTX_SERVER_DRAIN_SECONDS.
terminationGracePeriodSeconds: 40
podAnnotations: {}
nodeSelector: {}
tolerations: []

# An example of a job that logs in with its service account, which is named like the CronJob. It needs `ctx trust add`.
cronJob:
  enabled: false
  # An image with `ctx` and the job, such as one built on the target `client` of deploy/Dockerfile.
  image: ""
  schedule: "0 2 * * *"
  environment: ""
  job: ""
  command: []
  # The default is the server's address, so that no other server accepts the token.
  audience: ""
  # A ConfigMap whose ca.crt signed the server's certificate, if that CA is private.
  caConfigMap: ""
