#!/usr/bin/env bash
# Short runs of `skidway chaos --compose`: on a cluster that it must bring up and take down, and on one that is running,
# which it must leave as it was even when it is interrupted in the middle of a network cut.
#
# It uses the binary in SKIDWAY_BIN, or a fresh release build, in stand-in images, under a project name and on ports of
# its own. Any arguments replace the faults and the duration of the first run: tests/chaos-compose.sh --duration 5m
set -euo pipefail
cd "$(dirname "$0")/.."
. tests/lib/suite.sh
. tests/lib/images.sh

project=skidway-chaos-$$
export COMPOSE_PROJECT_NAME=$project NODE_IMAGE=$project:node
export BUILDER_IMAGE=$project:builder RUNTIME_IMAGE=$project:runtime
(($# > 0)) || set -- --seed 1 --duration 60s --faults kill-leader,freeze-leader,cut-leader,isolate-leader,cut-controller

clean_up() {
    compose down --volumes --timeout 1
    docker image prune --all --force --filter "label=stand-in=$project" >/dev/null
}

# Prints the names of the project's containers, volumes and networks.
belongings() {
    docker ps --all --filter "name=$project-" --format '{{.Names}}'
    docker volume ls --quiet --filter "name=${project}_"
    docker network ls --filter "name=${project}_" --format '{{.Name}}'
}

step "Preparing the tools and the image"
need_skidway
need_debian jq jq
need_engine "$scratch"
need_compose
on_exit clean_up
prebuilt_stand_in "$scratch/root" "$BUILDER_IMAGE" "$skidway"
runtime_stand_in "$scratch/root" "$RUNTIME_IMAGE" "$skidway"
compose build
choose_ports $((8000 + RANDOM % 900))

step "A cluster that chaos brings up, attacks and takes down"
"$skidway" chaos --compose "$@"
expect "what is left of the project" "$(belongings)" ""

step "A running cluster, and an interruption while a leader is cut off"
compose up --wait
client() {
    "$skidway" --brokers "127.0.0.1:$BROKER_1_PORT" "$@"
}
client topic create precious
echo kept | client produce precious
before=$(belongings)
"$skidway" chaos --compose --faults cut-leader --duration 10m --format json >"$scratch/verdict" 2>"$scratch/timeline" &
chaos=$!
on_exit show_timeline
show_timeline() {
    kill "$chaos" 2>/dev/null && wait "$chaos"
    cat "$scratch/timeline"
}
eventually 120 grep -q ' leader  ' "$scratch/timeline"
kill "$chaos"
wait "$chaos" && fail "an interrupted run exited with 0"
expect "the verdict" "$(jq -c '[.passed, .interrupted, .elections > 0]' "$scratch/verdict")" '[true,true,true]'
expect "the project's containers, volumes and networks" "$(belongings)" "$before"
client cluster health
expect "the topics" "$(client topic list --format json | jq -c '[.. | .name? // empty]')" '["precious"]'
expect "the cluster's own data" "$(client consume precious -e)" kept

step "Passed"
