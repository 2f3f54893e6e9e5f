#!/usr/bin/env bash
# Builds and runs the CPU image, and checks the rest of docker/, with no Docker engine and no registry.
# Needs Debian, root, micromamba, and `npm ci` done.
set -euo pipefail
cd "$(dirname "$0")/.."

apt-get update -qq
DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends buildah ccache debootstrap ffmpeg procps > /dev/null

work=$(mktemp -d)
# The proxy runs as its image's user.
chmod 755 "$work"
# Images and containers go in a store of their own.
export CONTAINERS_STORAGE_CONF=$work/storage.conf BUILDAH_ISOLATION=chroot
cat > "$CONTAINERS_STORAGE_CONF" <<TOML
[storage]
driver = "${STORAGE_DRIVER:-overlay}"
graphroot = "$work/images"
runroot = "$work/run"
options.overlay.skip_mount_home = "true"
TOML
trap 'buildah rm --all > /dev/null; rm -rf "$work"' EXIT

# nginx is of the same release line as in the Compose files.
micromamba create --yes --quiet --prefix "$work/tools" --channel conda-forge \
  nginx=1.30 docker-compose kubernetes-client kubernetes-server etcd
PATH=$work/tools/bin:$PATH

test/docker/compose.sh
test/docker/kubernetes.sh

test/docker/node-base.sh localhost/node
export IMAGE=localhost/swimbird:cpu
# The host's caches fill the two cache mounts. Only Docker's format keeps a health check.
mkdir -p "${npm_cache:=$(npm config get cache)}" "${compiler_cache:=$(ccache --get-config cache_dir)}"
buildah build --pull-never --format docker --file docker/Dockerfile --tag "$IMAGE" \
  --build-arg BACKEND=cpu --build-arg NODE_IMAGE=localhost/node \
  --build-arg CMAKE_BUILD_PARALLEL_LEVEL="${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" \
  --volume "$npm_cache:/root/.npm" --volume "$compiler_cache:/root/.cache/ccache" .

for check in image routing replicas; do
  node --import tsx "test/docker/$check.check.ts"
done
