#!/usr/bin/env bash
# Tests the alert rules, and has a real Prometheus scrape a cluster with TLS and logins: every query of the dashboard
# must return data, and real trouble must reach the alerts.
#
# It runs the binary in SKIDWAY_BIN, or else a fresh release build.
set -euo pipefail
cd "$(dirname "$0")/.."
. tests/lib/suite.sh
. tests/lib/images.sh
. tests/lib/languages.sh
. tests/lib/prometheus.sh

readonly SHIPPED=deploy/monitoring/prometheus
# What keeps SkidwayUnderReplicatedPartitions from even beginning its wait.
readonly WHOLE='sum(skidway_under_replicated_partitions) == 0 and max(skidway_replication_lag_seconds) < 1'
port=$((12000 + RANDOM % 1900))
declare -A pids

# Sets $address to one that nothing listens on.
next_address() {
    while port=$((port + 1)) && (: <"/dev/tcp/127.0.0.1/$port") 2>/dev/null; do :; done
    address=127.0.0.1:$port
}

end_processes() {
    ((exit_status == 0)) || tail -n 20 "$scratch"/*.log
    crash "${!pids[@]}"
}

# crash NAME...: kills those of $pids.
crash() {
    local name
    for name; do
        { kill -KILL "${pids[$name]}" && wait "${pids[$name]}"; } 2>/dev/null || true
        unset "pids[$name]"
    done
}

start_node() {
    SKIDWAY_LOGINS_ADMIN_PASSWORD=$password "$skidway" serve --node-id "$1" --data-dir "$scratch/data-$1" \
        --controllers "$controllers" --listen "${client[$1]}" --cluster-listen "${cluster[$1]}" \
        --http-listen "${http[$1]}" --kafka-listen "${kafka[$1]}" --log-format json \
        --set "tls.certificate.file=$scratch/node-$1.crt" --set "tls.key.file=$scratch/node-$1.key" \
        --set "tls.ca.file=$scratch/ca.crt" --set "remote.storage.url=file://$scratch/store" \
        --set storage.max.bytes=1GiB --set broker.session.timeout.ms=60s 2>>"$scratch/node-$1.log" &
    pids[$1]=$!
}

# Three nodes with both roles. The certificate of the first is about to expire.
start_cluster() {
    local id
    controllers=''
    for id in 1 2 3; do
        next_address && client[id]=$address
        next_address && http[id]=$address
        next_address && kafka[id]=$address
        next_address && cluster[id]=$address
        controllers+=$id@$address,
        "$skidway" certificates --dir "$scratch" --node $id --valid-for "$((id == 1 ? 5 : 365))d" >/dev/null
    done
    for id in 1 2 3; do
        start_node $id
    done
    export SKIDWAY_BROKERS=${client[1]},${client[2]} SKIDWAY_TLS_CA=$scratch/ca.crt
    export SKIDWAY_USER=admin SKIDWAY_PASSWORD=$password
    eventually 120 is_healthy
}

is_healthy() {
    "$skidway" cluster health --wait --timeout 10s &>"$scratch/health.log" && [[ $("$skidway" broker list | grep -cw up) == 3 ]]
}

# The shipped configuration, with its lines for TLS and logins turned on, and this cluster's nodes as the targets.
start_prometheus() {
    cp $SHIPPED/alerts.yml "$scratch"
    sed -E 's/# (scheme|tls_config|basic_auth):/\1:/; s/15s/1s/; /:7402$/d' $SHIPPED/prometheus.yml >"$scratch/prometheus.yml"
    printf '          - %s\n' "${http[@]}" >>"$scratch/prometheus.yml"
    next_address && prometheus=$address
    prometheus --config.file "$scratch/prometheus.yml" --storage.tsdb.path "$scratch/series" \
        --web.listen-address "$prometheus" 2>"$scratch/prometheus.log" &
    pids[prometheus]=$!
}

# has_alert NAME [LABELS]: it fires, or will once it has lasted long enough.
has_alert() {
    has_series "ALERTS{alertname=\"Skidway$1\",${2:-}}"
}

# lacks_series QUERY: unlike `! has_series`, it fails if Prometheus does not answer.
lacks_series() {
    ask_prometheus query --data-urlencode "query=$1" | jq -ne 'input.data.result == []' >/dev/null
}

through_kafka() {
    kcat -b "${kafka[1]}" -F "$scratch/kcat.properties" "$@"
}

# A little of everything, failures included.
make_traffic() {
    local topic
    for topic in young tight tiered; do
        seq 10000 | "$skidway" produce $topic
    done
    seq 10000 | "$skidway" produce keyed -k key
    "$skidway" consume young -g readers -e >/dev/null
    "$skidway" consume tiered -e >/dev/null
    echo kafka | through_kafka -P -t young
    expect_refusal "does not exist" "$skidway" topic describe nowhere
    expect_refusal "Broker:" through_kafka -P -t keyed <<<"no key"
    "$skidway" topic alter young -c "max.message.bytes=$((2000000 + RANDOM))" >/dev/null
}

every_query_has_data() {
    make_traffic 2>"$scratch/traffic.log"
    "$python" tests/monitoring/queries.py "$prometheus" 2>"$scratch/queries.log"
}

step "Tools, ruff and mypy"
need_prometheus
need_debian kcat kcat
need_compose
need_python monitoring tests/monitoring/requirements.txt
lint_python tests/monitoring
lint_types tests/monitoring

step "The rules, the dashboard and the compose file"
promtool check config --lint-fatal $SHIPPED/prometheus.yml
promtool test rules tests/monitoring/alerts.yml
override=deploy/compose.monitoring.yml compose config --format json | "$python" tests/monitoring/files.py

step "A cluster with TLS and logins, and Prometheus"
need_skidway
password=$(head -c 18 /dev/urandom | base64)
mkdir "$scratch/store"
on_exit end_processes
start_cluster
head -c 18 /dev/urandom | base64 >"$scratch/prometheus.password"
"$skidway" user create prometheus --new-password-file "$scratch/prometheus.password"
"$skidway" acl grant prometheus read --cluster
printf '%s\n' security.protocol=sasl_ssl "ssl.ca.location=$scratch/ca.crt" sasl.mechanism=PLAIN sasl.username=admin \
    "sasl.password=$password" >"$scratch/kcat.properties"
start_prometheus

"$skidway" topic create young -p 3
"$skidway" topic create moving -r 2
"$skidway" topic create tight -c retention.bytes=64KiB -c segment.bytes=16KiB
"$skidway" topic create keyed -c cleanup.policy=compact -c segment.bytes=16KiB
"$skidway" topic create tiered -c remote.storage.enable=true -c local.retention.bytes=32KiB -c segment.bytes=16KiB
echo first | "$skidway" produce tight
"$skidway" consume tight -g abandoned -e >/dev/null
eventually 120 has_series 'sum(up) == 3'

step "Every query of the dashboard, and every metric of an alert, has data"
eventually 180 every_query_has_data
for id in 1 2 3; do
    printf 'user = "admin:%s"\n' "$password" |
        curl -fsS --noproxy '*' -K - --cacert "$scratch/ca.crt" "https://${http[id]}/metrics" | promtool check metrics
done
eventually 60 has_series 'skidway_retention_removed_records_total{rule="compaction"} > 0'
eventually 60 has_series 'skidway_remote_uploaded_bytes_total > 0'

step "Real trouble reaches its alert, and a young topic and a group that keeps up reach none"
eventually 60 has_alert WindowShorterThanWanted 'topic="tight"'
eventually 60 has_alert GroupAboutToLoseRecords 'group="abandoned"'
eventually 60 has_alert CertificateExpiring "instance=\"${http[1]}\""
eventually 60 has_series 'skidway_group_retention_used_ratio{group="readers"}'
for quiet in 'topic=~"young|keyed|tiered"' "alertname=\"SkidwayCertificateExpiring\",instance!=\"${http[1]}\""; do
    lacks_series "max_over_time(ALERTS{$quiet}[1h])" || fail "there was a false alarm for $quiet"
done
lacks_series 'ALERTS{alertname="SkidwayBrokerDown"}' || fail "a broker counts as down before any is killed"

step "The replica that a move is adding is neither missed nor late"
for _ in {1..3}; do head -c 600000 /dev/urandom | base64 -w 0 | "$skidway" produce moving; done
to=$("$skidway" topic describe moving --format json | jq -r '.partitions[0] | [.leader] + ([1, 2, 3] - .replicas) | join(",")')
"$skidway" partition move moving -p 0 --to "$to" --throttle 1KiB --no-wait >/dev/null
eventually 120 has_series "min_over_time(sum(skidway_move_remaining_bytes)[3s:1s] offset 2s) > 0 and $WHOLE"

step "A broker is killed"
crash 3
eventually 120 has_alert BrokerDown 'broker="3"'
eventually 120 has_alert ControllerDown 'controller="3"'
eventually 120 has_alert NodeUnreachable "instance=\"${http[3]}\""
eventually 120 has_series 'sum(skidway_under_replicated_partitions) > 0 and max(skidway_replication_lag_seconds) > 1'

step "Once it is back, its alerts end"
start_node 3
eventually 120 has_series "sum(up) == 3 and $WHOLE"
eventually 120 lacks_series 'ALERTS{alertname=~"Skidway(BrokerDown|ControllerDown|NodeUnreachable|NoActiveController)"}'

step "The quorum is killed"
crash 2 3
eventually 120 has_alert NoActiveController
expect "the rules that Prometheus could not evaluate" \
    "$(ask_prometheus rules | jq -r '.data.groups[].rules[] | select(.health != "ok").name')" ""
jq -es 'length > 0 and all(has("time", "level", "message"))' "$scratch"/node-[23].log >/dev/null

step "Passed"
