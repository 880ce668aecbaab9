#!/bin/bash
# Replaces DIRECTORY with the source of the last release, from the repository's history. Usage: source.sh DIRECTORY
set -euo pipefail
here=$(dirname "$(readlink -f "$0")")
directory=${1:?usage: source.sh DIRECTORY}
commit=$(cat "$here/latest")

if ! git -C "$here" cat-file -e "$commit^{commit}" 2>/dev/null; then
  echo "The tests need the released commit $commit, which is not here. Use a full clone: git fetch --unshallow" >&2
  exit 1
fi
rm -rf "$directory"
mkdir -p "$directory"
git -C "$here/../.." archive "$commit" | tar -x -C "$directory"
