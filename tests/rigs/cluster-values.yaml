# The rig has no registry, and Debian's builds of the servers.
image: {repository: localhost/vocfleet, tag: dev, pullPolicy: Never}
hub:
  hostnames: [10.244.0.1]
  service: {type: NodePort}
postgresql: {image: "localhost/debian:dev", storage: 1Gi}
redis: {image: "localhost/debian:dev"}
monitoring:
  grafana: {enabled: true}
