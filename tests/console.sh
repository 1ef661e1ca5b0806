#!/usr/bin/env bash
# Lints the console's scripts, and uses the console in headless Chromium on real clusters.
#
#   tests/console.sh [--live-assets] [--screenshots DIR | --measure]
#
#   --live-assets      take the scripts and styles from the checkout, so that a change to them needs no build
#   --screenshots DIR  instead of testing, picture every page of a busy cluster, light, dark and narrow
#   --measure          instead of testing, time the pages of a topic with 3,000 partitions
#
# It runs the binary in SKIDWAY_BIN, or else a fresh release build.
set -euo pipefail
cd "$(dirname "$0")/.."
. tests/lib/suite.sh

job=(--test --test-reporter=spec --test-concurrency=2 tests/console/*.test.js)
while (($# > 0)); do
    case $1 in
    --live-assets) export CONSOLE_ASSETS=$PWD/crates/console/assets ;;
    --screenshots) job=(tests/console/screenshots.js "${2:?--screenshots needs a directory}") && shift ;;
    --measure) job=(tests/console/measure.js) ;;
    *) fail "unknown option $1; see the top of $0" ;;
    esac
    shift
done

step "Node's packages and Chromium"
need_debian npm nodejs npm
need_debian chromium-headless-shell chromium-headless-shell
installed=tests/console/node_modules/installed-lock.json
if ! cmp -s tests/console/package-lock.json $installed; then
    npm ci --prefix tests/console --ignore-scripts --no-audit --no-fund
    cp tests/console/package-lock.json $installed
fi
PATH=$PWD/tests/console/node_modules/.bin:$PATH

if [[ ${job[0]} == --test ]]; then
    step "Types, lints and formatting"
    tsc --project tests/console
    biome ci --error-on-warnings
fi

need_skidway
step "In the browser"
CONSOLE_SKIDWAY=$skidway CONSOLE_SCRATCH=$scratch CONSOLE_CHROMIUM=$(command -v chromium-headless-shell) \
    node "${job[@]}"

step "Passed"
