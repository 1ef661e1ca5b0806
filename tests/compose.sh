#!/usr/bin/env bash
# Brings docker-compose.yml up, and sends over 100 MB of text through it while the leader's container is killed.
# Then it lays the Prometheus of deploy/compose.monitoring.yml, and deploy/compose.secure.yml, over the same cluster.
#
#   tests/compose.sh [--full-build] [--stand-ins]
#
#   --full-build   compile inside the image. Otherwise the build stage delivers a binary built outside it: the one in
#                  SKIDWAY_BIN, or a fresh release build.
#   --stand-ins    make the base images from this machine's files, and try no pull. Otherwise that is the fallback.
#
# It uses a project name and ports of its own, so a cluster that you have running is left alone.
set -euo pipefail
cd "$(dirname "$0")/.."
. tests/lib/suite.sh
. tests/lib/images.sh
. tests/lib/prometheus.sh

full_build=false
stand_ins=false
for argument in "$@"; do
    case $argument in
    --full-build) full_build=true ;;
    --stand-ins) stand_ins=true ;;
    *) fail "usage: tests/compose.sh [--full-build] [--stand-ins]" ;;
    esac
done

project=skidway-test-$$
export COMPOSE_PROJECT_NAME=$project NODE_IMAGE=$project:node
text=$scratch/text

remove_project() {
    ((exit_status == 0)) || compose logs --tail 40
    compose down --volumes --remove-orphans --timeout 1
    docker image rm --force "$NODE_IMAGE" "$project:builder" "$project:runtime" "$project":{kcat,prometheus} >/dev/null 2>&1
    docker image prune --force --filter "label=stand-in=$project" >/dev/null
}

# real_image ARGUMENT: prints the Dockerfile's default for a base image, if that is wanted and can be had.
real_image() {
    local image
    image=$(sed -n "s/^ARG $1=//p" deploy/Dockerfile)
    ! $stand_ins && can_have_image "$image" >/dev/null && echo "$image"
}

choose_images() {
    export BUILDER_IMAGE RUNTIME_IMAGE
    if $full_build && BUILDER_IMAGE=$(real_image BUILDER_IMAGE) && RUNTIME_IMAGE=$(real_image RUNTIME_IMAGE); then
        return
    fi
    BUILDER_IMAGE=$project:builder
    if $full_build; then
        toolchain_stand_in "$scratch/root" "$BUILDER_IMAGE"
    else
        prebuilt_stand_in "$scratch/root" "$BUILDER_IMAGE" "$skidway"
    fi
    # What is linked against this machine's C library may not run on the real image's.
    if ! RUNTIME_IMAGE=$(real_image RUNTIME_IMAGE) ||
        ! docker run --rm -v "$skidway:/skidway:ro" "$RUNTIME_IMAGE" /skidway --version; then
        RUNTIME_IMAGE=$project:runtime
        runtime_stand_in "$scratch/root" "$RUNTIME_IMAGE" "$skidway"
    fi
}

# The sources of Skidway's dependencies: real text, with empty lines, long lines and many scripts. Carriage returns
# go because `produce` takes CRLF for a line end.
make_text() {
    cargo vendor --locked --quiet "$scratch/sources" >/dev/null
    { LC_ALL=C grep -rIh '' "$scratch/sources" /usr/include || true; } | { tr -d '\r' || true; } |
        LC_ALL=C awk 'length < 500000 { print; total += length + 1 } total > 110000000 { exit }' >"$text"
    rm -rf "$scratch/sources"
    (($(wc -c <"$text") >= 100 * 1024 * 1024)) || fail "found only $(wc -c <"$text") bytes of text"
    split -n l/3 -d "$text" "$text."
}

has_acknowledged() {
    [[ -s $scratch/offsets ]]
}

# send_while_killing TOPIC SERVICE: the kill comes after the first acknowledgement and while records flow, and the last
# third of the text is not even sent until the container is dead.
send_while_killing() {
    : >"$scratch/offsets"
    # shellcheck disable=SC2094
    {
        cat "$text.00"
        eventually 120 has_acknowledged
        compose kill "$2" >&2 &
        cat "$text.01"
        wait $!
        cat "$text.02"
    } | "$skidway" produce "$1" --timeout 2m --print-offsets >"$scratch/offsets"
    expect "the number of acknowledgements" "$(wc -l <"$scratch/offsets")" "$(wc -l <"$text")"
}

expect_text_in() {
    "$skidway" consume "$1" -n "$(wc -l <"$text")" --timeout 2m | cmp - "$text" || fail "$1 does not hold the text"
    expect "the end of $1" "$("$skidway" topic describe "$1" --format json | jq '.partitions[0].high_watermark')" \
        "$(wc -l <"$text")"
}

wait_healthy() {
    compose up --wait --wait-timeout 300 "$@"
    "$skidway" cluster health --wait --timeout 2m
}

inspect() {
    docker inspect --format "$2" "$(compose ps --all --quiet "$1")"
}

in_other_container() {
    docker run --rm -i --network "${project}_default" "$NODE_IMAGE" "$@"
}

step "Preparing the tools, the base images and the text"
need_skidway
need_debian jq jq
need_debian kcat kcat
need_debian curl curl
need_engine "$scratch"
need_compose
on_exit remove_project
choose_images
choose_ports $((10000 + RANDOM % 1900))
export SKIDWAY_BROKERS=127.0.0.1:$BROKER_1_PORT,127.0.0.1:$BROKER_2_PORT,127.0.0.1:$BROKER_3_PORT
make_text

step "docker compose up --build --wait, on $BUILDER_IMAGE and $RUNTIME_IMAGE"
progress=plain wait_healthy --build
expect "the nodes' user" "$(inspect broker-1 '{{.Config.User}}')" 10001:10001
expect "the published addresses" "$(compose ps --quiet | xargs -n 1 docker port | sed 's/.*-> //; s/:.*//' | sort -u)" 127.0.0.1
"$skidway" probe "127.0.0.1:$BROKER_2_HTTP_PORT"
console=http://127.0.0.1:$BROKER_2_HTTP_PORT
[[ $(compose logs broker-2) == *"the console is at $console"* ]] || fail "broker-2 does not log its console's address"
expect "the console's address, and why it shows no records" \
    "$(curl -fsS --noproxy '*' "$console/console/api/session" | jq -r '"\(.consoles[1].url) \(.records_refusal)"')" \
    "$console null"
expect "the number of warnings about TLS" "$(compose logs broker-1 | grep -c 'NO TLS')" 2

step "A round trip from the host, while the leader is killed"
"$skidway" topic create first
leader=broker-$(leader_of first)
send_while_killing first "$leader"
expect_text_in first
expect "the state of the killed $leader" "$(inspect "$leader" '{{.State.Status}}')" exited
wait_healthy

step "The same, while the active controller is killed"
"$skidway" topic create second
active=$("$skidway" cluster info --format json | jq -er .active_controller)
send_while_killing second "controller-$((active - 100))"
expect_text_in second
"$skidway" topic create inside -p 3
wait_healthy

step "Clients in containers, with no address settings"
compose exec -T broker-2 skidway topic list | grep -w inside
for partition in 0 1 2; do
    head -n 20000 "$text" >"$scratch/sample"
    in_other_container produce inside -p $partition <"$scratch/sample"
    in_other_container consume inside -p $partition -e </dev/null | cmp - "$scratch/sample"
    compose exec -T broker-2 skidway consume inside -p $partition -e </dev/null | cmp - "$scratch/sample"
done

step "Kafka's clients, on the host and in a container"
runtime_stand_in "$scratch/kcat-root" "$project:kcat" "$(command -v kcat)"
kcat_inside() {
    docker run --rm -i --network "${project}_default" -v "$(command -v kcat):/usr/bin/kcat:ro" "$project:kcat" \
        kcat -b broker-1:19092 "$@"
}
"$skidway" topic create both -p 3
for partition in 0 1 2; do
    echo host | kcat -b "127.0.0.1:$BROKER_1_KAFKA_PORT" -P -t both -p $partition
    echo container | kcat_inside -P -t both -p $partition
    expect "what the host reads" "$(kcat -b "127.0.0.1:$BROKER_3_KAFKA_PORT" -C -eq -t both -p $partition | xargs)" "host container"
    expect "what a container reads" "$(kcat_inside -C -eq -t both -p $partition </dev/null | xargs)" "host container"
done

step "The Prometheus of deploy/compose.monitoring.yml finds every node"
need_prometheus
export PROMETHEUS_IMAGE=$project:prometheus
prometheus_stand_in "$scratch/root" "$PROMETHEUS_IMAGE"
override=deploy/compose.monitoring.yml
compose up --detach prometheus
prometheus=127.0.0.1:$PROMETHEUS_PORT
eventually 120 has_series 'count(skidway_node_info{job="skidway",cluster="skidway"}) == 6'
ask_prometheus rules | jq -e '.data.groups | length > 0' >/dev/null
compose down --volumes prometheus
override=

step "docker compose down and up keep everything"
compose stop
for service in $(compose config --services); do
    expect "the exit code of $service" "$(inspect "$service" '{{.State.ExitCode}}')" 0
done
compose down
wait_healthy
expect_text_in first
expect_text_in second

step "The same cluster with deploy/compose.secure.yml"
compose down
override=deploy/compose.secure.yml
export SECRETS_DIR=$scratch/secrets SKIDWAY_PROFILE=$scratch/secrets/profile.properties
mkdir "$SECRETS_DIR"
compose up --wait --wait-timeout 300
# The administrator exists a moment after the nodes are ready.
eventually 120 env -u SKIDWAY_BROKERS "$skidway" cluster health --wait --timeout 2m
expect "the owner and mode of the secrets" "$(stat -c '%u %a' "$SECRETS_DIR"/{ca.key,admin.password} | sort -u)" "$EUID 600"
expect "the number of warnings about TLS" "$(compose logs broker-1 | grep -c 'NO TLS')" 0
echo secured | "$skidway" produce both -p 0
expect "what the administrator reads in a container" \
    "$(compose run --rm --no-deps -T secrets consume both -p 0 -e </dev/null | xargs)" "host container secured"
expect_refusal "this port needs TLS" env SKIDWAY_PROFILE=/dev/null "$skidway" topic list
expect_refusal "a login is needed" env SKIDWAY_PROFILE=/dev/null "$skidway" topic list --tls-ca "$SECRETS_DIR/ca.crt"

step "Passed"
