#!/bin/sh
# Starts the bundled Redis, for the chart and for Compose. It keeps nothing on disk: PostgreSQL is the record.
set -eu

exec redis-server - <<CONFIG
port 0
tls-port 6379
tls-cert-file /etc/vocfleet/tls/tls.crt
tls-key-file /etc/vocfleet/tls/tls.key
tls-auth-clients no
requirepass $REDIS_PASSWORD
save ""
maxmemory ${REDIS_MAX_MEMORY:-768mb}
maxmemory-policy allkeys-lru
CONFIG
