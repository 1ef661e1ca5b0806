#!/usr/bin/env bash
# Measures a cluster on this machine against its disk: throughput, latency, memory and idle cost. Linux only.
#
# It runs the binary in SKIDWAY_BIN, or else a fresh release build, with its data under TMPDIR. Run nothing beside it.
set -euo pipefail
cd "$(dirname "$0")/.."
. tests/lib/suite.sh

readonly GIB=$((1 << 30)) IDLE_SECONDS=10

# The greatest value of a field of /proc/PID/status among the brokers, in MiB.
most_memory() {
    local pid
    for pid in "${brokers[@]}"; do grep "^$1:" "/proc/$pid/status"; done | awk '$2 > most { most = $2 } END { print int(most / 1024) }'
}

cpu_nanoseconds() {
    local pid
    for pid in "${brokers[@]}"; do cat "/proc/$pid"/task/*/schedstat; done | awk '{ sum += $1 } END { printf "%.0f\n", sum }'
}

report_idle() {
    local before
    before=$(cpu_nanoseconds)
    sleep $IDLE_SECONDS
    awk -v used=$(($(cpu_nanoseconds) - before)) -v seconds=$IDLE_SECONDS -v memory="$(most_memory VmRSS)" \
        'BEGIN { printf "an idle broker: %d MiB resident, %.2f%% of a core\n", memory, used / 3 / seconds / 1e7 }'
}

need_skidway
start_dev
mapfile -t brokers < <(awk '$1 == "broker" && $3 == "up" { print $4 }' "$scratch/dev.out")
expect "the number of brokers" ${#brokers[@]} 3
"$skidway" topic create idle -p 6
report_idle

step "1 KiB records, three replicas, acks=all"
for _ in 1 2 3; do
    "$skidway" bench --bytes $GIB --disk-dir "$scratch" | tee "$scratch/bench" | grep -v '^topic\|^load'
    echo
done

step "produce of a 1 GiB file of 77-byte lines"
head -c $((GIB * 57 / 77)) /dev/urandom | base64 >"$scratch/file"
sync
for _ in 1 2 3; do
    "$skidway" topic create file >/dev/null
    began=$EPOCHREALTIME
    "$skidway" produce file "$scratch/file"
    awk -v began="$began" -v ended="$EPOCHREALTIME" -v bytes=$GIB 'BEGIN { printf "produce  %.1f MB/s\n", bytes / (ended - began) / 1e6 }'
    "$skidway" topic delete file --yes >/dev/null 2>&1
done
echo "a broker at its peak: $(most_memory VmHWM) MiB resident"

sleep 4
report_idle

step "1,000 records a second"
"$skidway" bench --rate 1000 --duration 5s | grep '^latency'
