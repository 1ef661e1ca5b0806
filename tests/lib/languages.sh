# shellcheck shell=bash
# Python, Go and Java for the suites that run programs in them. Source it after suite.sh.

readonly PYTHON_LINTERS=(ruff==0.17.8 mypy==2.5.0)
readonly KAFKA_JARS=$PWD/target/tools/kafka/jars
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

# lint_types DIR: for Python that has type annotations throughout.
lint_types() {
    (cd "$1" && "$python" -m mypy --strict --follow-imports silent --cache-dir "${scratch:?}/mypy" ./*.py)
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

need_java() {
    need_debian javac default-jdk-headless
    need_debian mvn maven
}

# build_java SOURCE_DIR CLASS_DIR: fetches Apache Kafka into $KAFKA_JARS, and compiles against it what has changed.
build_java() {
    local pom=tests/kafka/java/pom.xml wanted
    if ! cmp -s $pom "$KAFKA_JARS/pom.xml"; then
        rm -rf "$KAFKA_JARS"
        MAVEN_OPTS="-XX:TieredStopAtLevel=1 ${MAVEN_OPTS:-}" mvn --quiet --batch-mode --file $pom \
            org.apache.maven.plugins:maven-dependency-plugin:3.11.0:copy-dependencies -DoutputDirectory="$KAFKA_JARS"
        cp $pom "$KAFKA_JARS"
    fi
    wanted=$(cat $pom "$1"/*.java | cksum)
    [[ $(cat "$2/compiled" 2>/dev/null) == "$wanted" ]] && return
    # The manifests of some jars name others that are not there, which is all that the lint `path` would find.
    javac -J-XX:TieredStopAtLevel=1 --release 17 -proc:none -Xlint:all,-path -Werror \
        -classpath "$KAFKA_JARS/*" -d "$2" "$1"/*.java
    echo "$wanted" >"$2/compiled"
}
