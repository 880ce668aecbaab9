#!/bin/sh
# Starts the bundled PostgreSQL, for the chart and for Compose. Arguments go to the server.
# The superuser has no password, and so no way in but the container's own socket.
set -eu

if [ ! -d "$PGDATA" ]; then
  # Made beside its place, so that a start that is cut short leaves no half of a database.
  draft=$PGDATA.draft
  rm -rf "$draft"
  initdb -D "$draft" -U postgres -E UTF8 --locale C.UTF-8 --data-checksums -A trust >/dev/null
  printf '%s\n' 'local all all trust' 'hostssl vocfleet vocfleet,vocfleet_grafana all scram-sha-256' >"$draft/pg_hba.conf"
  pg_ctl start -sw -D "$draft" -o "-h '' -k /tmp"
  psql -Xq -h /tmp -U postgres -v ON_ERROR_STOP=1 <<'SQL'
\getenv password VOCFLEET_PASSWORD
CREATE ROLE vocfleet LOGIN PASSWORD :'password';
CREATE DATABASE vocfleet OWNER vocfleet;
REVOKE TEMPORARY ON DATABASE vocfleet FROM PUBLIC;
\getenv password GRAFANA_PASSWORD
CREATE ROLE vocfleet_grafana LOGIN PASSWORD :'password' CONNECTION LIMIT 20;
ALTER ROLE vocfleet_grafana SET statement_timeout = '30s';
SQL
  pg_ctl stop -sw -D "$draft"
  mv "$draft" "$PGDATA"
fi

# PostgreSQL refuses a directory or a key that others can read, which is how volumes are mounted.
chmod 700 "$PGDATA"
install -m 600 /etc/vocfleet/tls/tls.key /tmp/tls.key
exec postgres -h '*' -k /tmp -c ssl=on -c ssl_cert_file=/etc/vocfleet/tls/tls.crt -c ssl_key_file=/tmp/tls.key \
  -c shared_buffers=256MB -c max_wal_size=2GB "$@"
