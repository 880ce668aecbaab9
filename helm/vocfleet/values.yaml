# As they stand, these values make a trial: one of each, with Redis and PostgreSQL bundled.
# ../production.example.yaml shows what to change for production.

image:
  repository: vocfleet
  # The chart's appVersion, if empty.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# The most replicas that can share a service's work. It counts only for a new database.
shards: 8

hub:
  # The DNS names and IP addresses by which gateways and people reach the hub, for its generated certificate.
  hostnames: []
  # A kubernetes.io/tls Secret to serve in place of that certificate.
  tlsSecret: ""
  service:
    type: ClusterIP
    port: 7400
    annotations: {}
    loadBalancerSourceRanges: []
  # For the DNS names in `hostnames`. The controller must pass TLS through, or speak HTTP/2 over TLS to the hub.
  ingress:
    enabled: false
    className: ""
    annotations: {}
    # The controller's own certificate, where it ends TLS.
    tlsSecret: ""

# Each entry under `services` may override any of these.
defaults:
  replicas: 1
  # Needs a metrics server. `replicas` is then the least number.
  autoscaling:
    enabled: false
    maxReplicas: 4
    cpuPercent: 70
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 1Gi}
  # For each replica.
  databaseConnections: 8
  # Further settings, as NAME: value.
  env: {}
  # A Secret whose keys become settings, for those that are secret.
  envSecret: ""
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""

services:
  hub: {}
  calibration:
    resources:
      limits: {memory: 2Gi}
  filter-lifecycle: {}
  surrogate-predictor:
    # The image with libtorch: image.repository with this ending. With "" it trains without libtorch.
    imageSuffix: -surrogate-predictor
    resources:
      requests: {memory: 256Mi}
      limits: {memory: 2Gi}
  optimizer: {}
  historian: {}

secrets:
  # A Secret with admin-token and, for the bundled servers, postgres-password, grafana-password and redis-password
  # (letters and digits). If empty, they are generated once and kept.
  existingSecret: ""

tls:
  # Private authorities, each generated once and kept. All are trusted and the first signs, so gateways know the
  # second long before it is needed.
  authorities: [first, second]
  # In place of those: a Secret with ca.crt, and a tls.crt and tls.key for the names of all of this release's Services.
  existingSecret: ""
  # Further authorities to trust, as PEM: those of an external PostgreSQL, Redis, mail server or collector.
  extraAuthorities: ""

postgresql:
  # A Secret whose key `url` names an external server. If empty, one is bundled, with no replica and no backup.
  urlSecret: ""
  # Also provides psql for the Grafana role's grants.
  image: postgres:17-bookworm
  storage: 20Gi
  storageClassName: ""
  maxConnections: 200
  resources:
    requests: {cpu: 250m, memory: 512Mi}
    limits: {memory: 2Gi}

redis:
  # A Secret whose key `url` names an external Redis or Valkey: a primary or a cluster. If empty, one is bundled.
  urlSecret: ""
  image: redis:7.2-bookworm
  # Keep it below the limit. Beyond it Redis drops streams, and their readers turn to PostgreSQL.
  maxMemory: 768mb
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 1Gi}

networkPolicy:
  enabled: true
  # Who may reach the hub, as NetworkPolicy peers. Anyone, if empty.
  hubFrom: []
  # Who may scrape the metrics and reach the bundled PostgreSQL: Prometheus and Grafana.
  monitoringFrom:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: monitoring}
  # NetworkPolicy egress rules. If there are any, the services reach only these, DNS and this release's pods.
  egress: []

monitoring:
  # A ServiceMonitor and a PrometheusRule, for the Prometheus Operator.
  prometheus:
    enabled: false
    labels: {}
  # The dashboards as a ConfigMap for Grafana's sidecar, and what the role vocfleet_grafana may read.
  grafana:
    enabled: false
    labels: {grafana_dashboard: "1"}
  # An OTLP/gRPC collector for traces and metrics, such as http://collector.monitoring:4317.
  otlpEndpoint: ""
  # The share of traces to keep.
  traceRatio: 0.001
  logLevel: info,sqlx=error
