#!/bin/bash
# Builds docker/Dockerfile's images for cluster.sh. Usage: images.sh [CARGO_PROFILE]
set -euo pipefail
HERE=$(dirname "$(readlink -f "$0")")
. "$HERE/common.sh"
"$HERE/base-images.sh"
cd "$HERE/../.."

build() {
  buildah bud --layers --pull-never -f docker/Dockerfile --target "$1" -t "localhost/$2:dev" --build-arg PROFILE="$profile" \
    --build-arg BASE_IMAGE=localhost/debian:dev --build-arg RUST_IMAGE=localhost/builder:dev \
    --build-arg CONDA_IMAGE=localhost/builder:dev .
  export_image "$2"
}
profile=${1:-dev}
build vocfleet vocfleet
build gateway vocfleet-gateway
build surrogate-predictor vocfleet-surrogate-predictor
