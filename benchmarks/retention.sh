#!/usr/bin/env bash
# Measures how late deletions are, how large a replica gets under load, and what compaction costs a producer. It fails
# if a deletion is early or over a second late, or if a replica passes its worst case. Linux only.
#
# It runs the binary in SKIDWAY_BIN, or else a fresh release build, with its data under TMPDIR. Run nothing beside it.
set -euo pipefail
cd "$(dirname "$0")/.."
. tests/lib/suite.sh

readonly TOLERANCE_MS=1000 LOAD=${LOAD:-10s} KEYS=${KEYS:-1000000}
faults=0

now_ms() {
    echo $((${EPOCHREALTIME/[.,]/} / 1000))
}

explain() {
    "$skidway" retention explain "$1" --format json | jq -r ".partitions[0] | $2"
}

# copies TOPIC TEXT: how many of the topic's replicas have the text in some file.
copies() {
    { grep -rlsF -- "$2" "$scratch"/data/*/logs/"$1"-0.* || true; } | sed 's|/logs/.*||' | sort -u | wc -l
}

is_everywhere() {
    (($(copies "$1" "$2") == 3))
}

# gone_at TOPIC TEXT: the time by which no file had the text. Two searches must agree, as one can miss a renamed file.
gone_at() {
    local deadline=$((SECONDS + 30)) at
    while ((SECONDS < deadline)); do
        (($(copies "$1" "$2") == 0)) && at=$(now_ms) && (($(copies "$1" "$2") == 0)) && echo "$at" && return
        sleep 0.02
    done
    fail "$2 is still in the files of $1"
}

# judge WHAT GONE EARLIEST DUE
judge() {
    local verdict=ok
    (($2 >= $3)) || verdict=EARLY
    (($2 - $4 <= TOLERANCE_MS)) || verdict=LATE
    [[ $verdict == ok ]] || faults=$((faults + 1))
    printf '%-62s %+6d ms  %s\n' "$1" $(($2 - $4)) $verdict
}

p99() {
    "$skidway" bench --rate 2000 --duration 5s --format json | jq '.latency_ms.p99'
}

# The size of the largest replica of a topic's first partition.
largest_replica() {
    { du -sb "$scratch"/data/*/logs/"$1"-0.* 2>/dev/null || true; } | awk '$1 > most { most = $1 } END { print most + 0 }'
}

is_compacted() {
    (($(explain busy '.compaction.cleaned_offset') == 2 * KEYS))
}

need_debian jq jq
need_skidway
start_dev

step "Deletions against the times that explain gave"
"$skidway" topic create timed -c retention.ms=5s -c segment.ms=500 >/dev/null
for n in 0 1 2 3; do
    echo "timed-$n" | "$skidway" produce timed
    eventually 5 is_everywhere timed "timed-$n"
    sleep 0.7
done
mapfile -t predicted < <(explain timed '.segments[].fate.goes_at_ms')
expect "the number of segments" ${#predicted[@]} 4
for n in 0 1 2 3; do
    gone=$(gone_at timed "timed-$n")
    judge "segment $n" "$gone" "${predicted[n]}" "${predicted[n]}"
done

step "The ceiling (3 s) and its grace (1 s), in a segment that nothing else closes"
for topic in trickle future; do
    "$skidway" topic create $topic -c retention.ms=-1 -c retention.max.ms=3s >/dev/null
done
echo secret | "$skidway" produce trickle
appended=$(explain trickle '.segments[0].last_append_at_ms')
eventually 2 is_everywhere trickle secret
for _ in {1..60}; do echo drop && sleep 0.1; done | "$skidway" produce trickle &
trickle=$!
gone=$(gone_at trickle secret)
judge "under a trickle of writes" "$gone" $((appended + 3000)) $((appended + 4000))
wait $trickle

printf '{"value": "ahead", "timestamp": %d}\n{"value": "secret"}\n' $(($(now_ms) + 3000000)) |
    "$skidway" produce future --input jsonl
appended=$(explain future '.segments[0].last_append_at_ms')
eventually 2 is_everywhere future secret
gone=$(gone_at future secret)
judge "behind a future timestamp" "$gone" $((appended + 3000)) $((appended + 4000))

step "A tombstone on an idle topic (max.compaction.lag.ms 3 s, delete.retention.ms 2 s)"
"$skidway" topic create idle -c cleanup.policy=compact -c min.cleanable.dirty.ratio=1 \
    -c max.compaction.lag.ms=3s -c delete.retention.ms=2s >/dev/null
echo secret | "$skidway" produce idle -k alice
eventually 2 is_everywhere idle secret
sent=$(now_ms)
echo '{"key": "alice", "value": null}' | "$skidway" produce idle --input jsonl
appended=$(explain idle '.segments[-1].last_append_at_ms')
gone=$(gone_at idle secret)
judge "the value, against the lag" "$gone" "$sent" $((appended + 3000))
gone=$(gone_at idle alice)
judge "the tombstone, against the lag and its retention" "$gone" $((sent + 2000)) $((appended + 5000))

step "A replica's size under sustained load (retention.bytes 64 MiB)"
"$skidway" topic create sized -c retention.bytes=64MiB >/dev/null
worst_case() {
    "$skidway" retention report sized --format json | jq '.topics[0].replica_worst_case.bytes'
}
worst=$(worst_case)
"$skidway" bench --topic sized --duration "$LOAD" --format json >"$scratch/load" &
load=$! largest=0 samples=0
while kill -0 $load 2>/dev/null; do
    size=$(largest_replica sized)
    largest=$((size > largest ? size : largest)) samples=$((samples + 1))
    sleep 0.01
done
wait $load
jq -r '"\(.bytes / 1048576 | floor) MiB written at \(.produce.mb_per_second | floor) MB/s"' "$scratch/load"
echo "the largest of $samples samples was $((largest >> 10)) KiB; report gave $((worst >> 10)) KiB beforehand"
(($(jq .bytes "$scratch/load") > worst)) || fail "the load was too small to reach the worst case"
((largest <= worst)) || faults=$((faults + 1))

step "Produce latency at 2,000 records a second, beside a compaction of $KEYS keys written twice"
"$skidway" topic create busy -c segment.bytes=16MiB >/dev/null
for _ in 1 2; do seq -f "key-%.0f=$(printf '%0200d' 0)" "$KEYS"; done | "$skidway" produce busy -K =
sync
echo "alone   p99 $(p99) ms"
"$skidway" topic alter busy -c cleanup.policy=compact -c max.compaction.lag.ms=1 --yes >/dev/null 2>&1
began=$(now_ms)
echo "beside  p99 $(p99) ms"
is_compacted && echo "the compaction ended within those 5 s; raise KEYS for it to last throughout"
eventually 120 is_compacted
echo "compacted to $(explain busy '[.segments[].records] | add') records within $(($(now_ms) - began)) ms"

((faults == 0)) || fail "$faults of the figures are out of bounds"
