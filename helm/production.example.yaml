image:
  repository: registry.example.com/vocfleet

shards: 32

hub:
  hostnames: [hub.example.com]
  service: {type: LoadBalancer, port: 443}

defaults:
  replicas: 2

services:
  hub:
    autoscaling: {enabled: true, maxReplicas: 6}
    resources:
      requests: {cpu: 500m, memory: 512Mi}
  calibration:
    autoscaling: {enabled: true, maxReplicas: 8}
    resources:
      requests: {cpu: 500m, memory: 512Mi}

postgresql:
  urlSecret: vocfleet-database
redis:
  urlSecret: vocfleet-redis

monitoring:
  prometheus:
    enabled: true
    labels: {release: kube-prometheus-stack}
  grafana:
    enabled: true
