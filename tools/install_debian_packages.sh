#!/bin/sh
# Installs those of the named Debian packages that are missing. Needs root or sudo only if some are.
set -eu

if ! command -v dpkg-query >/dev/null; then
  echo "This is not Debian, so install your system's equivalents of: $*" >&2
  exit 0
fi

missing=
for package in "$@"; do
  dpkg-query --show --showformat='${db:Status-Status}\n' "$package" 2>/dev/null | grep -qx installed ||
    missing="$missing $package"
done
[ -n "$missing" ] || exit 0

echo "Installing$missing"
sudo=
[ "$(id -u)" -eq 0 ] || sudo=sudo
# An unrelated source that cannot be reached must not stop the installation.
$sudo apt-get update -qq || true
# shellcheck disable=SC2086
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends $missing
