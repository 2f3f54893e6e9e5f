#!/usr/bin/env bash
# Installs the package outside the checkout in each documented way, under the host's npm 11 and under npm 12, and uses it.
# Needs root, ccache, micromamba and `npm ci` done. It tests HEAD, so it does not see uncommitted changes.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
checkout=$(git -C "$here" rev-parse --show-toplevel)

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
chmod 755 "$work"

export SWIMBIRD_CUDA=off npm_config_audit=false npm_config_fund=false npm_config_prefer_offline=true npm_config_engine_strict=true
# The addon is compiled several times, in folders that npm chooses. Paths relative to each let them share a cache.
export CMAKE_CXX_COMPILER_LAUNCHER=$here/ccache.sh

# npm 12 needs a newer Node than the oldest that we support. This one is of the images' release line.
micromamba create --yes --quiet --prefix "$work/new" --channel conda-forge nodejs=24
with_npm_12() { PATH=$work/new/bin:$PATH "$@"; }
with_npm_12 npm install --global --prefix "$work/new" npm@12
[[ $(npm --version) == 11.* && $(with_npm_12 npm --version) == 12.* ]]

new_project() {
  echo "== $1"
  cd "$(mktemp -d -p "$work")"
  echo '{"private": true, "type": "module"}' > package.json
  cp "$here/consumer.ts" .
}

use() {
  "$checkout/node_modules/.bin/tsc" consumer.ts --strict --module nodenext --target es2023 \
    --types node --typeRoots "$checkout/node_modules/@types"
  node consumer.js
}

echo '== Installing in a clone changes no file'
git clone --quiet "$checkout" "$work/clone"
cd "$work/clone"
npm install --package-lock-only --ignore-scripts
with_npm_12 npm install --package-lock-only --ignore-scripts
git diff --exit-code

new_project 'npm 11, from a git URL: the install script builds the addon'
npm install "git+file://$checkout"
test -f node_modules/swimbird/build/swimbird.node
use

new_project 'npm 12, from a tarball made of a git URL: the first use builds it'
with_npm_12 npm pack --allow-git=all --loglevel=warn --pack-destination "$work" "git+file://$checkout"
with_npm_12 npm install "$work"/swimbird-*.tgz
test ! -e node_modules/swimbird/build
with_npm_12 use
test -f node_modules/swimbird/build/swimbird.node

echo '== Installed globally with --ignore-scripts, for a user who cannot write there'
npm install --global --prefix "$work/global" --ignore-scripts "$work"/swimbird-*.tgz
# Root without its capabilities is such a user, and still has the compiler's cache.
chmod -R a-w "$work/global"
ask() {
  CCACHE_DIR=$(ccache --get-config cache_dir) XDG_CACHE_HOME=$work/cache setpriv --bounding-set=-all --inh-caps=-all \
    "$work/global/bin/swimbird" ask --model demo 'What is 12 plus 30?' 2>&1
}
first=$(ask)
second=$(ask)
[[ $first == *'building the native engine'*42* && $second == *42* && $second != *building* ]]
ls "$work"/cache/swimbird/*.node
