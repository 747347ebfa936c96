#!/usr/bin/env bash
# deploy/build-image.sh BASE [PACKAGES]
# Builds the Containerfile with no registry and no daemon, into PACKAGES/gpugate-image-VERSION.tar. Needs root and buildah.
# BASE is an image that `docker save` wrote, or a folder that holds a root file system, as debootstrap makes.
set -euo pipefail
base="$(realpath -e "${1:?name the base: a saved image, or the folder of a root file system}")"
packages="$(realpath -e "${2:-build/packages}")"
package="$(find "$packages" -maxdepth 1 -name 'gpugate-server-*-linux-*.tar.gz')"
if [ ! -f "$package" ]; then
  echo "$packages must hold one gpugate-server tar.gz: run \`npm run package\`" >&2
  exit 2
fi
version="${package##*/gpugate-server-}"
version="${version%-linux-*}"

work="$(mktemp -d -p /var/tmp)"
trap 'rm -rf "$work"' EXIT
build() { buildah --root "$work/root" --runroot "$work/run" --storage-driver vfs "$@"; }
if [ -d "$base" ]; then
  container="$(build from scratch)"
  build add --quiet "$container" "$base" /
  build config --env PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin "$container"
  image="$(build commit --quiet --rm "$container")"
else
  image="$(build pull --quiet "docker-archive:$base")"
fi

build build --quiet --pull-never --isolation chroot --build-arg "BASE=$image" --tag "localhost/gpugate:$version" \
  --file "$(dirname "$0")/Containerfile" "$packages" >&2
archive="$packages/gpugate-image-$version.tar"
rm -f "$archive"
build push --quiet "localhost/gpugate:$version" "docker-archive:$archive:localhost/gpugate:$version"
echo "$archive"
