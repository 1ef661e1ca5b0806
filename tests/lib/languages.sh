# shellcheck shell=bash
# Python and Go for the suites that run programs in them. Source it after suite.sh.

readonly PYTHON_LINTERS=(ruff==0.17.8 mypy==2.5.0)
export PYTHONDONTWRITEBYTECODE=1

# need_python NAME REQUIREMENTS_FILE: sets $python to that of an environment in target/tools/NAME, which has those
# packages and the linters.
need_python() {
    local prefix=$PWD/target/tools/$1 wanted
    wanted=$(cat "$2" && echo "${PYTHON_LINTERS[@]}")
    python=$prefix/bin/python3
    [[ -x $python && $(cat "$prefix/installed" 2>/dev/null) == "$wanted" ]] && return
    need_debian python3 python3 python3-venv
    python3 -m venv --clear "$prefix"
    "$python" -m pip install --quiet --disable-pip-version-check --requirement "$2" "${PYTHON_LINTERS[@]}"
    echo "$wanted" >"$prefix/installed"
}

# lint_python DIR
lint_python() {
    (
        cd "$1" || exit
        "$python" -m ruff check --no-cache --line-length 120 --select E,F,W,B,I,UP --extend-exclude skidway .
        "$python" -m ruff format --no-cache --line-length 120 --exclude skidway --diff .
    )
}

need_go() {
    need_conda go
    # Use the toolchain that is here, or fail.
    export GOTOOLCHAIN=local
}

# lint_go DIR
lint_go() {
    expect "the list of Go files that are not formatted" "$("$(go env GOROOT)/bin/gofmt" -l "$1")" ""
    go -C "$1" vet ./...
}
