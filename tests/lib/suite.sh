# shellcheck shell=bash
# What the shell suites share: a scratch directory, the binary, outside tools, and checks. Source it from the root.

scratch=$(mktemp -d)
cleanups=()

# Runs a command when the script ends, however it ends. The last one added runs first.
on_exit() {
    cleanups=("$1" ${cleanups[@]+"${cleanups[@]}"})
}

run_cleanups() {
    exit_status=$?
    local cleanup
    for cleanup in ${cleanups[@]+"${cleanups[@]}"}; do
        "$cleanup" || true
    done
    rm -rf "$scratch"
    exit "$exit_status"
}
trap run_cleanups EXIT
trap 'exit 130' INT TERM

step() {
    printf '\n== [%3d s] %s\n' "$SECONDS" "$*"
}

fail() {
    echo "FAILED: $*" >&2
    exit 1
}

# expect WHAT ACTUAL EXPECTED
expect() {
    [[ $2 == "$3" ]] || fail "$1 is '$2', and should be '$3'"
}

# expect_refusal CAUSE COMMAND...
expect_refusal() {
    local cause=$1 output
    shift
    if output=$("$@" 2>&1); then
        fail "this should have been refused: $*"
    fi
    [[ $output == *"$cause"* ]] || fail "the refusal of '$*' does not say '$cause': $output"
}

# eventually SECONDS COMMAND...
eventually() {
    local deadline=$((SECONDS + $1))
    shift
    until "$@"; do
        ((SECONDS < deadline)) || fail "timed out waiting for: $*"
        sleep 0.2
    done
}

as_root() {
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# need_debian PROGRAM PACKAGE...: installs the packages unless the program is there.
need_debian() {
    local program=$1
    shift
    command -v "$program" >/dev/null && return
    command -v apt-get >/dev/null || fail "install $program, and run this again"
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "$@" >/dev/null
}

# need_conda PROGRAM [PACKAGE]: installs conda-forge's package under target/ unless the program is there.
need_conda() {
    local prefix=$PWD/target/tools/$1
    command -v "$1" >/dev/null && return
    if [[ ! -x $prefix/bin/$1 ]]; then
        command -v micromamba >/dev/null || fail "install $1, or micromamba to fetch it, and run this again"
        micromamba create -q -y -p "$prefix" -c conda-forge "${2:-$1}"
    fi
    PATH=$PATH:$prefix/bin
}

# Sets $skidway to the binary in SKIDWAY_BIN, or else to a fresh release build.
need_skidway() {
    if [[ -n ${SKIDWAY_BIN:-} ]]; then
        skidway=$(realpath "$SKIDWAY_BIN")
    else
        cargo build --release --locked --bin skidway
        skidway=$(realpath "${CARGO_TARGET_DIR:-target}/release/skidway")
    fi
    [[ -x $skidway ]] || fail "$skidway is not a program"
    # The caller's own settings must not reach the cluster under test.
    unset "${!SKIDWAY_@}"
    export SKIDWAY_PROFILE=/dev/null
}

# Runs `skidway dev` on free ports with its data in $scratch/data, and points the client commands at it. It takes
# its instructions from $dev_input, if that is set.
start_dev() {
    [[ -v dev_pid ]] || on_exit end_dev
    "$skidway" dev --base-port 0 --data-dir "$scratch/data" <"${dev_input:-/dev/null}" >"$scratch/dev.out" 2>&1 &
    dev_pid=$!
    eventually 120 dev_is_ready
    SKIDWAY_BROKERS=$(sed -n 's/.*export SKIDWAY_BROKERS=//p' "$scratch/dev.out")
    export SKIDWAY_BROKERS
}

dev_is_ready() {
    kill -0 "$dev_pid" || fail "skidway dev has ended"
    grep -qs 'export SKIDWAY_BROKERS=' "$scratch/dev.out"
}

stop_dev() {
    kill "$dev_pid"
    wait "$dev_pid"
    : >"$scratch/dev.out"
}

end_dev() {
    ((exit_status == 0)) || tail -n 40 "$scratch/dev.out" "$scratch"/data/*.log
    stop_dev
}

leader_of() {
    "$skidway" topic describe "$1" --format json | jq -er '.partitions[0].leader'
}
