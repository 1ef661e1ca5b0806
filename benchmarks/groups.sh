#!/usr/bin/env bash
# Measures consumer groups on this machine: hand-overs, and 1,000 streams that read and then stall. Linux only.
#
# It runs the binary in SKIDWAY_BIN, or else a fresh release build. Any arguments go to `skidway bench groups`.
set -euo pipefail
cd "$(dirname "$0")/.."
. tests/lib/suite.sh

# A field of /proc/PID/status for each broker, in MiB.
memory() {
    local pid
    for pid in "${brokers[@]}"; do grep "^$1:" "/proc/$pid/status"; done | awk '{ print int($2 / 1024) }' | xargs
}

annotate() {
    local stage
    while read -r stage; do echo "$stage; brokers' resident MiB: $(memory VmRSS)"; done
}

ulimit -n "$(ulimit -Hn)"
need_skidway
start_dev
mapfile -t brokers < <(awk '$1 == "broker" && $3 == "up" { print $4 }' "$scratch/dev.out")
expect "the number of brokers" ${#brokers[@]} 3

"$skidway" bench groups "$@" 2>&1 >"$scratch/report" | annotate
cat "$scratch/report"
echo "brokers' peak MiB: $(memory VmHWM)"
