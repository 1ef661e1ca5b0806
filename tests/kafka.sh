#!/usr/bin/env bash
# Uses Skidway with Kafka's clients and tools, unchanged, and compares its answers with those of Apache Kafka.
#
#     tests/kafka.sh [PART [PYTEST_OPTION...]]
#
#     lint        The suite's own code
#     records     Codecs, acks, nulls, times, keys and gaps, between five clients and the gRPC API
#     groups      Static members, offsets shared with gRPC groups, and what is refused
#     failover    Each client produces and consumes in a group, while each broker is killed in turn
#     tools       Kafka's command-line tools
#     security    TLS, each SASL mechanism, client certificates, a wrong password and a missing right
#     answers     One script of protocol calls, against Apache Kafka and against Skidway
#
# Without a part it runs them all. It runs the binary in SKIDWAY_BIN, or else a fresh release build.
set -euo pipefail
cd "$(dirname "$0")/.."
. tests/lib/suite.sh
. tests/lib/languages.sh

readonly SUITE=tests/kafka BUILT=$PWD/target/tools/kafka
part=${1:-all}
[[ $part == all || $part == lint || -f $SUITE/test_$part.py ]] || fail "there is no part '$part': see the top of $0"

step "Installing the clients and Apache Kafka"
need_java
need_debian kcat kcat
need_conda grpcurl
need_go
# Optimizing the client would take longer than all that it does here.
export GOFLAGS="'-gcflags=github.com/...=-N -l -dwarf=false' ${GOFLAGS:-}"
mkdir -p "$BUILT"
build_java $SUITE/java "$BUILT/classes" &
java_build=$!
go -C $SUITE/go build -buildvcs=false -o "$BUILT/franz-go" . &
go_build=$!
need_python kafka-python $SUITE/requirements.txt
wait $java_build
wait $go_build

if [[ $part == all || $part == lint ]]; then
    step "Linting"
    lint_python $SUITE
    lint_go $SUITE/go
fi

if [[ $part != lint ]]; then
    need_skidway
    step "Testing"
    tests=$SUITE
    [[ $part == all ]] || tests=$SUITE/test_$part.py
    "$python" -m pytest "$tests" --skidway="$skidway" --built="$BUILT" --basetemp="$scratch/tests" "${@:2}"
fi

step "Passed"
