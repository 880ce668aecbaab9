#!/bin/bash
# Installs what `make test-full`, `make lint` and `make bench` need, and does nothing where it is there already.
# For Debian 12, as root, with micromamba on PATH. All but Debian's packages goes under $TOOLS.
set -euo pipefail
tests=$(dirname "$(readlink -f "$0")")
: "${TOOLS:?run this through make}"
mkdir -p "$TOOLS/bin"

debian=(can-utils chromium g++ libfaketime openssl pgbouncer postgresql prometheus python3-venv redis-server sqlite3 time)
if ! dpkg-query -W -f '${Status}\n' "${debian[@]}" 2>&1 | awk '!/ok installed$/ {exit 1}'; then
  apt-get -qq update
  DEBIAN_FRONTEND=noninteractive apt-get install -qqy --no-install-recommends "${debian[@]}"
fi

# Runs a step unless it has already succeeded with this same description.
once() {
  local stamp="$TOOLS/$1.done" description=$2
  shift 2
  [ "$(cat "$stamp" 2>/dev/null)" = "$description" ] || { "$@"; echo "$description" > "$stamp"; }
}

python_packages() {
  python3 -m venv "$TOOLS/python"
  "$TOOLS/python/bin/pip" install -q --disable-pip-version-check -r "$tests/requirements.txt"
}
once python "$(cat "$tests/requirements.txt")" python_packages

conda() {
  local prefix="$TOOLS/$1"
  shift
  rm -rf "$prefix"
  micromamba create -qy -p "$prefix" -c conda-forge "$@"
}
programs=(buf docker-compose grpcurl kubernetes-helm valkey-server)
once programs "${programs[*]}" conda programs "${programs[@]}"
# Linked one by one, as that prefix also holds an openssl and a redis-server that are not the ones under test.
ln -sf "$TOOLS"/programs/bin/{buf,docker-compose,grpcurl,helm,valkey-server} "$TOOLS/bin"
# tch skips its version check, so both sides are pinned.
libtorch='libtorch=2.13.0=cpu_generic*'
once libtorch "$libtorch" conda libtorch "$libtorch"
pytorch=('pytorch=2.13.0=cpu_generic*' safetensors)
once pytorch "${pytorch[*]}" conda pytorch "${pytorch[@]}"
ln -sf "$TOOLS/pytorch/bin/python" "$TOOLS/bin/pytorch-python"

# Gateways in the field are upgraded long after their centre, so the tests run the real one of the last release.
released_gateway() {
  local source="$TOOLS/released-source"
  "$tests/released/source.sh" "$source"
  (cd "$source" && cargo build -q --locked -p can-gateway --bin vocfleet-gateway --target-dir target)
  install -s "$source/target/debug/vocfleet-gateway" "$TOOLS/bin/released-vocfleet-gateway"
  rm -rf "$source"
}
once released-gateway "$(cat "$tests/released/latest")" released_gateway

"$tests/rigs/install.sh" vcan
