#!/bin/sh
# Runs the SQL in its argument on the services' database, trusting the authorities in the file $AUTHORITIES.
set -eu

# psql has no authorities of its own. Given some, it would also verify for sslmode=require, which the services do not.
# The URL's own sslrootcert goes before this one.
case $VOCFLEET_DATABASE_URL in
  *sslmode=verify-*) export PGSSLROOTCERT="$AUTHORITIES" ;;
esac
exec psql -X --command="$1" "$VOCFLEET_DATABASE_URL"
