#!/bin/bash
# Runs the Rust tests that `make test` leaves out: those that need the data sets or a Redis.
set -euo pipefail
scratch=$(mktemp -d)
redis-server --port 0 --unixsocket "$scratch/redis.sock" --save '' >/dev/null &
trap 'kill $!; rm -rf "$scratch"' EXIT
VOCFLEET_TEST_REDIS_URL="redis+unix://$scratch/redis.sock" cargo test --workspace --locked -- --ignored --skip plant_month --skip on_a_hundred
