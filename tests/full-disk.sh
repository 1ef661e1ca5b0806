#!/usr/bin/env bash
# Fills three small volumes, one under each broker: first up to storage.min.free.bytes, and then to the last byte.
#
# It runs the binary in SKIDWAY_BIN, or else a fresh release build, and needs root or sudo to mount the volumes.
set -euo pipefail
cd "$(dirname "$0")/.."
. tests/lib/suite.sh

volumes=("$scratch"/data/broker-{1,2,3})

unmount_volumes() {
    as_root umount "${volumes[@]}"
}

is_refused() {
    ! echo "$1" | "$skidway" produce log --timeout 2s 2>"$scratch/refusal" && grep -q "$2" "$scratch/refusal"
}

holds_the_kept_topic() {
    "$skidway" consume kept -e | cmp - "$scratch/kept" || fail "the topic that was to be kept has changed"
}

step "Mounting three volumes of 48 MiB"
need_debian jq jq
need_skidway
for volume in "${volumes[@]}"; do
    mkdir -p "$volume"
    as_root mount -t tmpfs -o "size=48m,uid=$EUID" skidway-test "$volume"
done
on_exit unmount_volumes
start_dev
"$skidway" topic create kept
"$skidway" topic create log -c segment.bytes=2MiB
seq 100000 >"$scratch/kept"
"$skidway" produce kept "$scratch/kept"

step "Writing more than fits"
seq -f '%01000.0f' 80000 >"$scratch/input"
if "$skidway" produce log "$scratch/input" --print-offsets --timeout 5s >"$scratch/acknowledged"; then
    fail "80 MB fitted into 48 MiB"
fi
acknowledged=$(wc -l <"$scratch/acknowledged")
((acknowledged > 30000)) || fail "only $acknowledged records were taken"
eventually 60 is_refused more storage.min.free.bytes
"$skidway" consume log -n "$acknowledged" | cmp - <(head -n "$acknowledged" "$scratch/input")

step "Lowering the retention lets writes resume"
"$skidway" topic alter log -c retention.bytes=8MiB --yes >/dev/null
echo resumed | "$skidway" produce log --timeout 60s
"$skidway" cluster health --wait --timeout 60s

step "Another program takes the last byte, under a running producer"
"$skidway" produce log "$scratch/input" --timeout 5s 2>/dev/null &
producer=$!
for volume in "${volumes[@]}"; do
    cat /dev/zero >"$volume/.ballast" 2>/dev/null || true
done
wait "$producer" || true
for volume in "${volumes[@]}"; do
    cat /dev/zero >>"$volume/.ballast" 2>/dev/null || true
done
eventually 60 is_refused more 'storage.min.free.bytes\|no leader'
holds_the_kept_topic

step "The brokers restart on their full volumes, and still serve reads"
stop_dev
for volume in "${volumes[@]}"; do
    cat /dev/zero >>"$volume/.ballast" 2>/dev/null || true
    expect "the free space" "$(df --output=avail "$volume" | tail -n 1 | xargs)" 0
done
start_dev
holds_the_kept_topic

step "Deleting a topic makes room"
"$skidway" topic delete log --yes
echo resumed | tee -a "$scratch/kept" | "$skidway" produce kept --timeout 60s
"$skidway" cluster health --wait --timeout 60s
holds_the_kept_topic

step "Passed"
