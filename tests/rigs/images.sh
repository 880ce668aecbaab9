#!/bin/bash
# Builds the images for cluster.sh: the last release's with the tag "released", and this tree's with the tag "dev".
# Leaves that release's source in $RIG/released, and its program beside that. Usage: images.sh [CARGO_PROFILE]
set -euo pipefail
HERE=$(dirname "$(readlink -f "$0")")
. "$HERE/common.sh"
"$HERE/base-images.sh"
profile=${1:-dev}

# From the current directory's own Dockerfile. Both trees share Cargo's cache mounts, so dependencies are compiled
# once, and a tree that has not changed comes from buildah's layers.
build() {
  local target=$1 name=$2 tag=$3
  buildah bud --layers --pull-never -f docker/Dockerfile --target "$target" -t "localhost/$name:$tag" \
    --build-arg PROFILE="$profile" --build-arg BASE_IMAGE=localhost/debian:dev \
    --build-arg RUST_IMAGE=localhost/builder:dev --build-arg CONDA_IMAGE=localhost/builder:dev .
  export_image "$name" "$tag"
}

"$HERE/../released/source.sh" "$RIG/released"
cd "$RIG/released"
build vocfleet vocfleet released
build surrogate-predictor vocfleet-surrogate-predictor released
container=$(buildah from --pull-never localhost/vocfleet:released)
install "$(buildah mount "$container")/usr/local/bin/vocfleet" "$RIG/released-vocfleet"
buildah rm "$container" >/dev/null

cd "$HERE/../.."
build vocfleet vocfleet dev
build gateway vocfleet-gateway dev
build surrogate-predictor vocfleet-surrogate-predictor dev
