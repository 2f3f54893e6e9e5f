#!/usr/bin/env bash
# Builds the sources in the current folder, and makes OUT: the folder that an image runs the server from.
set -euo pipefail

usage='usage: docker/build.sh cpu|cuda OUT'
backend=${1:?$usage}
out=${2:?$usage}
case $backend in
  cpu) export SWIMBIRD_CUDA=off ;;
  cuda) export SWIMBIRD_CUDA=on ;;
  *) echo "$usage" >&2; exit 2 ;;
esac
mkdir "$out"

export CMAKE_CXX_COMPILER_LAUNCHER=ccache CMAKE_CUDA_COMPILER_LAUNCHER=ccache CCACHE_BASEDIR=$PWD CCACHE_NOHASHDIR=1
quietly=(--ignore-scripts --no-audit --no-fund --prefer-offline --loglevel=warn)
npm ci "${quietly[@]}"
node scripts/build-native.mjs
node scripts/build-js.mjs

# Leaves the locked production packages, less the two that only compile the addon.
npm uninstall --omit=dev "${quietly[@]}" cmake-js node-addon-api
# This package has a binary for each of thirteen platforms.
find node_modules/tokenizers -name '*.node' ! -name "*.linux-$(node -p process.arch)-gnu.node" -delete

cp -R --parents package.json node_modules dist build/swimbird.node models/demo "$out"
cp docker/health.mjs "$out"
mkdir "$out/bin"
ln -s ../dist/cli/main.js "$out/bin/swimbird"

if [[ $backend == cuda ]]; then
  # The one CUDA library that is not linked statically, and the compiler that it loads on demand.
  # NVIDIA's runtime image would add a dozen more.
  cublas=$(ldd build/swimbird.node | awk '/libcublasLt/ { print $3 }')
  install -D -m 644 -t "$out/lib" "$cublas" "${cublas%/*}"/{libnvrtc.so.13,libnvrtc-builtins.so.13.0}
fi

# The server is not root, and the sources may have been checked out under a strict umask.
chmod -R a+rX "$out"
