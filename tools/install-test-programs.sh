#!/usr/bin/env bash
# Installs what the tests need beyond Python's packages: PostgreSQL, PgBouncer, Chromium and gdb.
# It uses apt-get, so `make test` calls it only when CI=true; elsewhere those tests are skipped.
set -euo pipefail
cd "$(dirname "$0")"
./install-postgres.sh
missing=()
PATH=$PATH:/usr/sbin
for program in chromium gdb pgbouncer; do
  command -v "$program" >/dev/null || missing+=("$program")
done
if [ ${#missing[@]} -gt 0 ]; then
  sudo=$([ "$(id -u)" = 0 ] || echo sudo)
  $sudo apt-get update -qq
  $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "${missing[@]}" >/dev/null
fi
