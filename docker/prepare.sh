#!/bin/sh
# Makes the passwords and certificates that compose.yaml needs. Passwords and the authority are made once and kept;
# the server's certificate is made anew, for the names given or else for those that it had.
# Usage: prepare.sh [NAME-OR-ADDRESS-OF-THE-HUB...]
set -eu
cd "$(dirname "$0")"
umask 077

if [ ! -f .env ]; then
  for name in ADMIN_TOKEN POSTGRES_PASSWORD REDIS_PASSWORD GRAFANA_DATABASE_PASSWORD GRAFANA_ADMIN_PASSWORD; do
    secret=$(openssl rand -hex 24)
    echo "$name=$secret"
  done >.env.draft
  mv .env.draft .env
fi

names=IP:127.0.0.1
for name in localhost hub calibration filter-lifecycle surrogate-predictor optimizer historian postgresql redis "$@"; do
  case $name in
    '' | *[!A-Za-z0-9.:-]*) echo "prepare.sh: '$name' is neither a DNS name nor an IP address" >&2; exit 2 ;;
    *:*) names=$names,IP:$name ;;
    *[!0-9.]*) names=$names,DNS:$name ;;
    *) names=$names,IP:$name ;;
  esac
done

if [ $# -eq 0 ] && [ -f secrets/tls/tls.crt ]; then
  names=$(openssl x509 -in secrets/tls/tls.crt -noout -ext subjectAltName | sed '1d; s/IP Address/IP/g; s/ //g')
fi

authority_days=3650
# Apple's browsers refuse a certificate of more than 825 days.
server_days=820

issue() { openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes "$@"; }
mkdir -p secrets/tls
cd secrets
[ -f ca.crt ] || issue -days $authority_days -subj "/CN=vocfleet $(date +%F)" -keyout ca.key -out ca.crt
issue -days $server_days -subj /CN=vocfleet -CA ca.crt -CAkey ca.key -keyout draft.key -out draft.crt \
  -addext basicConstraints=critical,CA:FALSE -addext extendedKeyUsage=serverAuth -addext "subjectAltName=$names"
mv draft.key tls/tls.key
mv draft.crt tls/tls.crt
cp ca.crt tls/
# The containers run as several users. Others on this machine are kept out by the directory above.
chmod -R a+rX tls
