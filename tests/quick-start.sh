#!/usr/bin/env bash
# Types the README's commands as they are written, each at a terminal, and checks what they print.
#
# So it makes a release build, whatever SKIDWAY_BIN says, and needs the default ports. Only the data goes elsewhere. If
# a cluster of your own has those ports, `dev` refuses to start, and nothing more is typed.
set -euo pipefail
cd "$(dirname "$0")/.."
. tests/lib/suite.sh

# The commands of the README's Nth block of shell, or of all from the Nth on with "N+", one on a line.
commands_of() {
    awk -v first="${1%+}" -v all="${1//[0-9]/}" '
        /^```/ { inside = ($0 == "```sh"); blocks += inside; next }
        inside && NF && (blocks == first || (all && blocks > first)) { if (sub(/\\$/, "")) printf "%s", $0; else print }
    ' README.md
}

# The first command that the README's prose gives and that begins with these words.
quoted() {
    grep -oE -m 1 "\`$1[^\`]*\`" README.md | head -n 1 | tr -d '`' || fail "the README does not mention \`$1\`"
}

# enter COMMAND STATUS ANSWERS [PATTERN...]: runs it at a terminal, where the answers are typed. Each pattern must match
# a line of what it prints.
enter() {
    local status=0 pattern
    echo "\$ $1"
    printf '%b' "$3" | SHELL=$BASH timeout 120 script -qec "set -o pipefail; $1" /dev/null >"$scratch/raw" || status=$?
    sed -E 's/\x1b\[[0-9;]*[A-Za-z]//g; s/\r$//; s/.*\r//' "$scratch/raw" | tee "$scratch/shown"
    expect "its exit status" $status "$2"
    for pattern in "${@:4}"; do
        grep -qE "$pattern" "$scratch/shown" || fail "no line matches '$pattern'"
    done
}

# What a reader expects of each command. One that is not listed must at least succeed.
follow() {
    case $1 in
    # These have suites of their own.
    docker* | "cargo test"*) ;;
    export*) eval "$1" ;;
    "skidway topic create"*) enter "$1" 0 "" '^created [a-z]+: [0-9]+ partitions? of 3 replicas' ;;
    "skidway consume orders -g"*)
        enter "$1" 0 "" '^second$' '^hello$'
        ! grep -q first "$scratch/shown" || fail "the erased record is still served"
        enter "$1" 0 ""
        expect "what the group reads when it resumes" "$(<"$scratch/shown")" ""
        ;;
    "skidway consume"*) enter "$1" 0 "" '^first$' '^second$' ;;
    "skidway retention explain"*) enter "$1" 0 "" 'retention\.ms +- +in 6d23h' ;;
    "skidway retention report"*) enter "$1" 0 "" '^orders .* 7d ' '^users .* 30d ' ;;
    grpcurl*) enter "$1" 0 "" '"appended"' ;;
    "skidway erase"*) enter "$1" 0 'y\n' '^1 record gone everywhere' ;;
    "skidway audit"*) enter "$1" 0 "" ' orders +erase +1 record' ;;
    "skidway user create"*) enter "$1" 0 'timber yard\ntimber yard\n' 'created the user' ;;
    "skidway acl grant"*) enter "$1" 0 "" 'granted read' 'granted write' ;;
    "skidway cluster rebalance"*) enter "$1" 0 'y\n' 'move' ;;
    # That is for a cluster with a broker to spare.
    "skidway broker decommission 4"*) enter "$1" 1 "" 'broker 4 is not in the cluster' ;;
    "skidway broker can-stop"*) enter "$1" 0 "" '^yes' ;;
    *) enter "$1" 0 "" ;;
    esac
}

follow_blocks() {
    local commands command
    mapfile -t commands < <(commands_of "$1")
    ((${#commands[@]} > 0)) || fail "the README has no block $1"
    for command in "${commands[@]}"; do follow "$command"; done
}

# type_in_dev LINE ANSWER
type_in_dev() {
    echo "$1" | tee /dev/fd/3
    eventually 60 grep -q "$2" "$scratch/dev.out"
}

has_started() {
    kill -0 "$dev_pid" || fail "dev has ended"
    grep -qs 'The cluster is ready' "$scratch/dev.out"
}

end_unless_stopped() {
    [[ ! -v dev_pid ]] || end_dev
}

# `cluster health` knows of a death a moment after it.
is_unhealthy() {
    ! skidway cluster health &>/dev/null
}

need_debian script bsdutils
need_debian curl curl
need_conda grpcurl
unset "${!SKIDWAY_@}" CARGO_TARGET_DIR
export SKIDWAY_PROFILE=/dev/null

step "The first terminal"
dev=$(commands_of 1 | grep -m 1 '^cargo run .* dev') || fail "the README's first block does not run dev"
echo "\$ $dev"
mkfifo "$scratch/typed"
exec 3<>"$scratch/typed"
SKIDWAY_DATA_DIR=$scratch/data bash -c "exec $dev" <"$scratch/typed" >"$scratch/dev.out" 2>&1 &
dev_pid=$!
on_exit end_unless_stopped
# Long enough to compile.
eventually 3600 has_started
cat "$scratch/dev.out"

step "The second terminal"
follow_blocks 2
expect "the binary on the path" "$(command -v skidway)" "$PWD/target/release/skidway"
console=$(grep -i -m 1 'console.*http://' "$scratch/dev.out" | grep -oE 'http://[^ ]*[^ .,]') || fail "dev names no console"
[[ $(curl -fsSL --noproxy '*' "$console") == *'<title>Skidway'* ]] || fail "$console is not the console"

step "A broker is killed, and started again"
kill_it=$(quoted 'kill ') start_it=$(quoted 'start ') health=$(quoted 'skidway cluster health')
type_in_dev "$kill_it" "broker ${kill_it#* } was killed"
follow "$(commands_of 2 | grep -m 1 '^skidway consume')"
eventually 60 is_unhealthy
enter "$health" 1 "" "broker ${kill_it#* } at .* is down"
type_in_dev "$start_it" "broker ${start_it#* } is "
skidway cluster health --wait --timeout 2m >/dev/null
enter "$health" 0 "" '^healthy'

step "The other blocks"
follow_blocks 3+

step "Ctrl-C"
kill -INT "$dev_pid"
wait "$dev_pid"
unset dev_pid
grep '^Stopped' "$scratch/dev.out"

step "Passed"
