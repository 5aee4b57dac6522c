#!/bin/sh
# Installs the Debian packages that some tests run against. Without them those tests skip, or fail if CI=true.
set -eu
missing=
for program in prometheus chromium docker-registry; do
    command -v "$program" >/dev/null || missing="$missing $program"
done
[ -n "$missing" ] || exit 0
as_root=$([ "$(id -u)" = 0 ] || echo sudo)
$as_root apt-get update -qq
# shellcheck disable=SC2086
$as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends $missing >/dev/null
