#!/usr/bin/env bash
# Measures a cold sequential read against a direct download of the same objects, and the brokers' memory meanwhile:
#   benchmarks/tiering.sh [MEGABYTES]
#
# It stores 2,000 MB unless told otherwise in SeaweedFS on loopback. It runs the binary in SKIDWAY_BIN, or else a fresh
# release build, with its data under TMPDIR. Linux only. Run nothing beside it.
set -euo pipefail
cd "$(dirname "$0")/.."
. tests/lib/suite.sh
. tests/lib/s3.sh

readonly MEGABYTES=${1:-2000}
[[ $MEGABYTES =~ ^[1-9][0-9]{1,5}$ ]] || fail "give a size of at least 10 MB, as a number"
readonly RECORDS=$((MEGABYTES * 1000))

peak_memory() {
    local pid
    for pid in "${brokers[@]}"; do grep '^VmHWM:' "/proc/$pid/status"; done |
        awk '$2 > most { most = $2 } END { print int(most / 1024) }'
}

# Prints the rate in MB/s at which a command gets through the stored bytes.
rate() {
    local began=$EPOCHREALTIME
    "$@" >/dev/null || fail "$* has failed"
    awk -v began="$began" -v ended="$EPOCHREALTIME" -v bytes="$bytes" 'BEGIN { printf "%.0f", bytes / (ended - began) / 1e6 }'
}

start_tiered_cluster
mapfile -t brokers < <(awk '$1 == "broker" && $3 == "up" { print $4 }' "$scratch/dev.out")
expect "the number of brokers" ${#brokers[@]} 3

step "Storing $MEGABYTES MB of random 1,000-byte records"
"$skidway" topic create cold -p 1 -c remote.storage.enable=true -c local.retention.bytes=0 \
    -c segment.bytes=64MiB -c segment.ms=5s
head -c $((RECORDS * 750)) /dev/urandom | base64 -w 1000 | "$skidway" produce cold --timeout 120s
eventually 600 local_bytes_within $((1 << 20))
expect "the number of records" "$("$skidway" consume cold -e -f '\n' --timeout 120s | wc -l)" "$RECORDS"
list_objects | grep '\.part ' >"$scratch/parts"
bytes=$(awk '{ sum += $2 } END { printf "%.0f", sum }' "$scratch/parts")
echo "$(wc -l <"$scratch/parts") objects, $bytes bytes; a broker at its peak so far: $(peak_memory) MiB resident"

step "Reading"
for pid in "${brokers[@]}"; do echo 5 >"/proc/$pid/clear_refs"; done
for _ in 1 2 3; do
    direct=$(rate download 1 <"$scratch/parts")
    parallel=$(rate download 8 <"$scratch/parts")
    cold=$(rate "$skidway" consume cold -e --timeout 120s)
    echo "consume $cold MB/s: $((100 * cold / direct))% of curl's $direct MB/s one object after another," \
        "$((100 * cold / parallel))% of its $parallel MB/s eight at once (the target is 50%)"
done
echo "a broker at its peak while reading: $(peak_memory) MiB resident (the target is 128)"
