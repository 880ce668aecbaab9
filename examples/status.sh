#!/bin/sh
# Prints a site's latest readings, filter verdicts and advice as JSON. Usage: status.sh SITE
# It reads VOCFLEET_URL, VOCFLEET_TOKEN and, for a private authority, VOCFLEET_CA.
set -eu
site=${1:?name a site}
url=${VOCFLEET_URL:-http://127.0.0.1:7400}
case $url in
http://*) set -- -plaintext ;;
*) set -- ${VOCFLEET_CA:+-cacert "$VOCFLEET_CA"} ;;
esac
# grpcurl expands the token itself, which keeps it off the command line.
grpcurl "$@" -expand-headers -H 'authorization: Bearer ${VOCFLEET_TOKEN}' -d "{\"site_id\": \"$site\"}" \
  "${url#*://}" vocfleet.v1.LiveService/GetSiteStatus
