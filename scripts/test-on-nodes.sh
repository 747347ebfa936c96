#!/usr/bin/env bash
# Runs `npm test` of HEAD on other versions of Node, from conda-forge: scripts/test-on-nodes.sh [22 24 26]
# Each gets a clone of its own, since SQLite is compiled for one version. Needs micromamba.
set -euo pipefail
cd "$(dirname "$0")/.."
[ $# -gt 0 ] || set -- 22 24 26
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT

for version in "$@"; do
  prefix=$folder/node-$version
  micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "nodejs=$version"
  git clone --quiet . "$folder/gpugate-$version"
  (
    cd "$folder/gpugate-$version"
    # `npm run` leaves variables that point at this checkout.
    unset "${!npm_@}"
    export PATH=$prefix/bin:$PATH npm_config_nodedir=$prefix
    echo "Node $(node --version)"
    npm ci --no-audit --no-fund
    npm test
  )
done
