#!/usr/bin/env bash
# Tiered storage against a real S3 server, SeaweedFS on loopback:  tests/tiering.sh [MEGABYTES]
#
# It writes 2,000 MB unless told otherwise, to a topic with 64 MiB of local retention, while it kills the leader and
# stops the server. It then erases, expires and deletes, and searches the bucket after each. It runs the binary in
# SKIDWAY_BIN, or else a fresh release build.
set -euo pipefail
cd "$(dirname "$0")/.."
. tests/lib/suite.sh
. tests/lib/s3.sh

readonly MEGABYTES=${1:-2000} MIB=$((1 << 20))
[[ $MEGABYTES =~ ^[1-9][0-9]{2,5}$ ]] || fail "give a size of at least 100 MB, as a number"
# A record has 1,000 bytes, and the records are written in tenths.
readonly TENTH=$((MEGABYTES * 100)) LOCAL_BYTES=$((64 * MIB))
# The limit, a segment of a tenth of it, and room for a batch and the indexes.
readonly LOCAL_BOUND=$((LOCAL_BYTES * 11 / 10 + 2 * MIB))

# tenths FIRST LAST [LINE]: those tenths of the records, each behind the line if there is one.
tenths() {
    local tenth padding
    padding=$(printf '%0983d' 0)
    for ((tenth = $1; tenth <= $2; tenth++)); do
        [[ -z ${3:-} ]] || echo "$3"
        seq -f "record-%09.0f-$padding" $(((tenth - 1) * TENTH)) $((tenth * TENTH - 1))
    done
}

produce() {
    tenths "$1" "$2" customer-1041=private | "$skidway" produce events -K = --timeout 400s
}

reads_back() {
    "$skidway" consume events -e --timeout 400s | cmp - <(tenths 1 10 "$1") || fail "the topic does not read back"
}

# Prints how often a text occurs in all of the bucket's objects.
occurrences() {
    local count
    # An object may be replaced between the listing and its download.
    for _ in 1 2 3 4 5; do
        count=$(list_objects | download 1 | { grep -aoF "$1" || true; } | wc -l) && echo "$count" && return
        sleep 1
    done
    fail "the bucket cannot be searched"
}

# Prints the size of the records in the bucket.
stored_bytes() {
    list_objects | awk '$1 ~ /\.part$/ { sum += $2 } END { printf "%.0f\n", sum }'
}

stores_at_least() {
    (($(stored_bytes) >= $1))
}

stores_at_most() {
    (($(stored_bytes) <= $1))
}

holds_only_the_marker() {
    [[ $(list_objects) =~ ^tiered/[0-9a-f-]+/marker\ [0-9]+$ ]]
}

health_tells_of() {
    { "$skidway" cluster health --format json 2>/dev/null || true; } | jq -e --arg kind "$1" 'any(.problems[]; .kind == $kind)' >/dev/null
}

leader_is_not() {
    local leader
    leader=$(leader_of events 2>/dev/null) && ((leader != $1))
}

# Each record is in one object at most, and the bucket has nothing but records, pages and one manifest.
has_no_orphans() {
    local objects
    objects=$(list_objects)
    (($(grep -c '\.manifest ' <<<"$objects") == 1)) &&
        (($(stored_bytes) == $("$skidway" retention report --format json | jq -e '.topics[0].remote_bytes')))
}

step "Starting SeaweedFS and three brokers"
start_tiered_cluster
"$skidway" topic create events -p 1 -c remote.storage.enable=true -c local.retention.bytes=$LOCAL_BYTES

step "Killing the leader in the middle of its uploads"
produce 1 2
eventually 400 stores_at_least $((TENTH * 1000))
leader=$(leader_of events)
# The frozen server holds the leader's next uploads, and stores what it has received of them after the leader's death.
kill -STOP "$s3_pid"
produce 3 3
produce 4 5 &
producer=$!
instruct kill "$leader"
eventually 180 leader_is_not "$leader"
kill -CONT "$s3_pid"
wait "$producer"
instruct start "$leader"
produce 6 8
eventually 400 local_bytes_within $LOCAL_BOUND
"$skidway" cluster health --wait --timeout 400s

step "Producing goes on while the server is stopped"
stop_s3
produce 9 10
eventually 180 health_tells_of upload_backlog
if "$skidway" consume events -n 1 --timeout 3s >/dev/null 2>"$scratch/refusal"; then
    fail "the first record was read without the store"
fi
grep -q 'object store' "$scratch/refusal" || fail "the cold read failed for another reason: $(cat "$scratch/refusal")"
expect "the last record" "$("$skidway" consume events -o -1 -n 1)" "$(tenths 10 10 | tail -n 1)"
start_s3

step "Local disks settle, and everything reads back in order"
eventually 400 local_bytes_within $LOCAL_BOUND
"$skidway" cluster health --wait --timeout 400s
reads_back private
eventually 400 has_no_orphans

step "An erased key is in no object"
(($(occurrences customer-1041) > 0)) || fail "the search does not find the key before it is erased"
"$skidway" erase events --key customer-1041 --yes --timeout 600s --format json | jq -e .gone_everywhere >/dev/null
expect "the occurrences of the key" "$(occurrences customer-1041)" 0
reads_back ''

step "Expired records are in no object"
"$skidway" topic alter events -c retention.bytes=$((80 * MIB)) --yes >/dev/null
eventually 180 stores_at_most $((88 * MIB))
start=$("$skidway" consume events -n 1 | cut -d - -f 2)
((10#$start > 0)) || fail "nothing has expired"
expect "the occurrences of the first record that remains" "$(occurrences "record-$start")" 1
expect "the occurrences of the one before it" "$(occurrences "$(printf 'record-%09d' $((10#$start - 1)))")" 0
"$skidway" topic alter events -c retention.ms=1s --yes >/dev/null
eventually 180 holds_only_the_marker

step "A deleted topic is in no object"
"$skidway" topic alter events --unset retention.ms --yes >/dev/null
produce 1 1
eventually 180 stores_at_least 1
"$skidway" topic delete events --yes
eventually 180 holds_only_the_marker

step "No node has written the credentials down"
if grep -rlF -e "$AWS_ACCESS_KEY_ID" -e "$AWS_SECRET_ACCESS_KEY" "$scratch/data" "$scratch/dev.out" "$scratch/refusal"; then
    fail "those files hold credentials"
fi

step "Passed"
