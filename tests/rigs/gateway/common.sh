# Sourced by the scripts that vcan.sh runs in its guest.
set -e
export VOCFLEET_GATEWAY_CONFIG=gateway.toml
trap 'cat gateway.log' EXIT
echo 8388608 > /proc/sys/net/core/rmem_max

await() {
  for _ in $(seq 300); do
    if eval "$1"; then return; fi
    sleep 0.2
  done
  echo "never true: $1"; exit 1
}
await_listeners() { await "[ \$(grep -c ' raw' /proc/net/can/rcvlist_all) = $1 ]"; }
start_gateway() {
  vocfleet-gateway run 2>> gateway.log &
  gateway=$!
  await_listeners 2
}
stop_gateway() { kill $gateway; wait $gateway; }
