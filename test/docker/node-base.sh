#!/usr/bin/env bash
# Makes a stand-in for the node image without a registry: the host's Debian release, with the host's Node and npm.
set -euo pipefail
name=${1:?usage: test/docker/node-base.sh NAME}

container=$(buildah from scratch)
root=$(buildah mount "$container")
release=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
# shellcheck disable=SC2016
mirror=$(apt-get indextargets --format '$(REPO_URI)' "Release: $release" 'Identifier: Packages' | sed -n 1p)
debootstrap --variant=minbase "$release" "$root" "$mirror" > /dev/null
rm "$root"/var/cache/apt/archives/*.deb

# As in Debian's slim images.
printf '%s\n' force-unsafe-io 'path-exclude /usr/share/'{doc,locale,man}'/*' > "$root/etc/dpkg/dpkg.cfg.d/slim"
echo 'APT::Keep-Downloaded-Packages "false"; Dir::Cache::pkgcache ""; Dir::Cache::srcpkgcache ""; Acquire::Languages "none";' \
  > "$root/etc/apt/apt.conf.d/slim"

install -D "$(node -p process.execPath)" "$root/usr/local/bin/node"
mkdir -p "$root/usr/local/lib/node_modules"
cp -R "$(dirname "$(realpath "$(command -v npm)")")/.." "$root/usr/local/lib/node_modules/npm"
ln -s ../lib/node_modules/npm/bin/npm-cli.js "$root/usr/local/bin/npm"

# Packages come from wherever the host gets its own.
apt-config dump Acquire | sed -nE '/::(Check-|https?::)/p' > "$root/etc/apt/apt.conf.d/host"
install -D -m 644 {,"$root"}/etc/ssl/certs/ca-certificates.crt
printf '%s\n' "registry=$(npm config get registry)" cafile=/etc/ssl/certs/ca-certificates.crt > "$root/root/.npmrc"

buildah config --env PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin "$container"
buildah commit --quiet --rm "$container" "$name" > /dev/null
