#!/usr/bin/env bash
# Generates the stubs of the Python and Go examples, lints the programs, and runs them through the death of a broker.
#
# It runs the binary in SKIDWAY_BIN, or else a fresh release build.
set -euo pipefail
cd "$(dirname "$0")/.."
. tests/lib/suite.sh
. tests/lib/languages.sh

# How many records must get through before the kill, and again after it.
readonly RECORDS=100 CHUNK=25
programs=()

# example LANGUAGE PROGRAM ARGUMENT...: replaces the shell, so that a background job's id is the program's own.
example() {
    case $1 in
    python) exec "$python" "examples/python/$2.py" "${@:3}" ;;
    go) exec "$scratch/bin/$2" "${@:3}" ;;
    esac
}

end_programs() {
    ((exit_status == 0)) || tail -n 20 "$scratch"/*.err
    ((${#programs[@]} == 0)) || kill "${programs[@]}" 2>/dev/null
}

# broker ID COLUMN: a cell of the table that `skidway dev` prints.
broker() {
    awk -v id="$1" -v column="$2" '$1 == "broker" && $2 == id && $3 == "up" { print $column; exit }' "$scratch/dev.out"
}

lines_in() {
    wc -l <"$scratch/$1"
}

has_lines() {
    (($(lines_in "$1") >= $2))
}

# Numbers, a few at a time so that the producer is busy but little is queued for it, until the file `enough` exists.
feed() {
    local sent=0
    until [[ -e $scratch/enough ]]; do
        if has_lines produced $((sent - CHUNK)); then
            seq $((sent + 1)) $((sent + CHUNK))
            sent=$((sent + CHUNK))
        else
            sleep 0.02
        fi
    done
    echo $sent >"$scratch/sent"
}

has_committed() {
    [[ $("$skidway" group describe readers --format json | jq '[.partitions[].committed_offset] | add') == "$1" ]]
}

# Stable, so that the order within each partition is compared too.
by_partition() {
    sort -s -n -k 1,1
}

# survive LANGUAGE leader|connected
survive() {
    step "$1: the $2 broker is killed"
    rm -rf "$scratch/data" "$scratch/enough"
    start_dev
    # Two partitions leave a broker that leads neither. The programs connect to it, so it forwards all that they do.
    "$skidway" topic create orders -p 2 >/dev/null
    local leaders connected victim brokers
    leaders=$("$skidway" topic describe orders --format json | jq -c '[.partitions[].leader]')
    connected=$(jq -e '([1, 2, 3] - .)[0]' <<<"$leaders")
    if [[ $2 == leader ]]; then victim=$(leader_of orders); else victim=$connected; fi
    brokers=$(broker "$connected" 5),$SKIDWAY_BROKERS

    : >"$scratch/produced"
    : >"$scratch/consumed"
    example "$1" consumer "$brokers" orders readers >"$scratch/consumed" 2>"$scratch/consumer.err" &
    local consumer=$!
    example "$1" producer "$brokers" orders < <(feed) >"$scratch/produced" 2>"$scratch/producer.err" &
    local producer=$!
    programs=("$consumer" "$producer")

    eventually 90 has_lines consumed $RECORDS
    kill -KILL "$(broker "$victim" 4)"
    eventually 90 has_lines consumed $(($(lines_in produced) + RECORDS))
    touch "$scratch/enough"
    wait "$producer" || fail "the producer failed"
    programs=("$consumer")
    local sent
    sent=$(<"$scratch/sent")
    eventually 90 has_committed "$sent"
    kill "$consumer" || fail "the consumer has ended by itself"
    programs=()

    "$skidway" consume orders -e -f '%p %o %s\n' | by_partition >"$scratch/stored"
    cut -d ' ' -f 3 "$scratch/stored" | sort -n | cmp - <(seq "$sent") || fail "the topic does not hold each value once"
    by_partition <"$scratch/produced" | cmp - "$scratch/stored" || fail "the acknowledgements differ from the topic"
    by_partition <"$scratch/consumed" | cmp - "$scratch/stored" || fail "what was consumed differs from the topic"
    if [[ $2 == connected ]]; then
        grep -q 'trying again' "$scratch/producer.err" || fail "the producer never lost its broker"
        grep -q 'trying again' "$scratch/consumer.err" || fail "the consumer never lost its broker"
    fi
    echo "$sent records, each stored once and consumed once"
}

# refuses LANGUAGE PROGRAM ARGUMENT...
refuses() {
    local refusal
    refusal=$(example "$1" "$2" "$SKIDWAY_BROKERS" nowhere "${@:3}" 2>&1 </dev/null) && fail "the $1 $2 succeeded"
    [[ $refusal == *error:*nowhere* ]] || fail "the $1 $2 does not name the missing topic: $refusal"
}

step "Python: stubs, ruff and mypy"
need_python examples examples/python/requirements.txt
PATH=${python%/*}:$PATH examples/python/generate.sh
lint_python examples/python
lint_types examples/python

step "Go: stubs, gofmt and go vet"
need_go
PATH=${python%/*}:$PATH PROTOC="python3 -m grpc_tools.protoc" examples/go/generate.sh
go -C examples/go build -o "$scratch/bin/" ./producer ./consumer
lint_go examples/go

need_debian jq jq
need_skidway
on_exit end_programs
for language in python go; do
    for victim in leader connected; do
        [[ ! -v dev_pid ]] || stop_dev
        survive $language $victim
    done
    refuses $language producer
    refuses $language consumer readers
done

step "Passed"
