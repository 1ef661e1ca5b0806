#!/usr/bin/env bash
# Lints the protos with buf, holds them to those that were released, and uses a cluster with grpcurl alone, which
# learns the API by reflection.
#
# It runs the binary in SKIDWAY_BIN, or else a fresh release build.
set -euo pipefail
cd "$(dirname "$0")/.."
. tests/lib/suite.sh

# call BROKER METHOD JSON
call() {
    grpcurl -plaintext -max-time 60 -d "$3" "${brokers[$1 - 1]}" "$2"
}

step "buf lint"
need_conda buf
buf lint proto

step "buf breaking"
for released in tests/releases/*/protos.binpb; do
    buf breaking proto --against "$released"
    # The nodes' own messages may be renamed. But they are stored, and other releases read them.
    buf breaking proto --against "$released" \
        --config '{"version": "v2", "modules": [{"path": "proto"}], "breaking": {"use": ["WIRE"]}}'
done

step "Starting a cluster"
need_conda grpcurl
need_debian jq jq
need_skidway
start_dev
IFS=, read -ra brokers <<<"$SKIDWAY_BROKERS"

step "Reflection and health"
expect "the list of Skidway's services" "$(grpcurl -plaintext "${brokers[0]}" list | grep ^skidway | xargs)" \
    "skidway.v1.AdminService skidway.v1.GroupService skidway.v1.RecordService"
expect "the health" "$(call 1 grpc.health.v1.Health/Check '{}' | jq -r .status)" SERVING

step "Creating a topic"
created=$(call 1 skidway.v1.AdminService/CreateTopic '{"name": "orders", "config": {"retention.ms": "1d"}}')
expect "the number of replicas" "$(jq .topic.replicas <<<"$created")" 3
leader=$(call 1 skidway.v1.AdminService/DescribeTopic '{"name": "orders"}' | jq -e '.partitions[0].leader')
follower=$((leader % 3 + 1))

step "Writing and reading through broker $follower, while broker $leader leads"
key=$(printf order-1 | base64)
value=$(printf 'two planks' | base64)
written=$(call $follower skidway.v1.RecordService/Produce \
    "{\"topic\": \"orders\", \"records\": [{\"key\": \"$key\", \"value\": \"$value\"}]}")
expect "the offset" "$(jq -r '.results[0].appended.baseOffset' <<<"$written")" 0
records='.recordSet.records[]? | "\(.offset) \(.key) \(.value)"'
expect "what Fetch returns" \
    "$(call $follower skidway.v1.RecordService/Fetch '{"topic": "orders"}' | jq -r "$records")" "0 $key $value"
expect "what Consume returns" \
    "$(call $follower skidway.v1.RecordService/Consume '{"topic": "orders", "stop_at_end": true}' | jq -r "$records")" \
    "0 $key $value"

step "A failure is a status that a script cannot overlook"
if refusal=$(call $follower skidway.v1.RecordService/Produce '{"topic": "nowhere", "records": [{}]}' 2>&1); then
    fail "a write to a missing topic succeeded"
fi
[[ $refusal == *NotFound*nowhere*ERROR_CODE_UNKNOWN_TOPIC* ]] || fail "the refusal does not name its cause: $refusal"

step "Over TLS, with a login"
need_debian curl curl
"$skidway" certificates --dir "$scratch/tls" --node 1 >/dev/null
password=$(head -c 18 /dev/urandom | base64)
SKIDWAY_LOGINS_ADMIN_PASSWORD=$password "$skidway" serve --node-id 1 --data-dir "$scratch/secured" \
    --listen 127.0.0.1:0 --cluster-listen 127.0.0.1:0 --http-listen 127.0.0.1:0 --kafka-listen off \
    --set logins.required=true --set "tls.ca.file=$scratch/tls/ca.crt" \
    --set "tls.certificate.file=$scratch/tls/node-1.crt" --set "tls.key.file=$scratch/tls/node-1.key" \
    2>"$scratch/secured.log" &
secured_pid=$!
end_secured() {
    ((exit_status == 0)) || cat "$scratch/secured.log"
    kill "$secured_pid"
    wait "$secured_pid"
}
on_exit end_secured
eventually 120 grep -q serving "$scratch/secured.log"
address_of() {
    grep -o -m 1 " $1=127[0-9.:]*" "$scratch/secured.log" | cut -d = -f 2
}
# grpcurl takes the login from the environment, so that it is not among a process's arguments.
LOGIN=$(printf 'admin:%s' "$password" | base64)
export LOGIN
# shellcheck disable=SC2016
secured_call() {
    grpcurl -cacert "$scratch/tls/ca.crt" -expand-headers -H 'authorization: Basic ${LOGIN}' -max-time 60 -d "$2" \
        "$(address_of client)" "skidway.v1.$1"
}
eventually 120 secured_call AdminService/CreateTopic '{"name": "orders", "if_not_exists": true}' &>/dev/null
secured_call RecordService/Produce "{\"topic\": \"orders\", \"records\": [{\"key\": \"$key\", \"value\": \"$value\"}]}" >/dev/null
expect "what Fetch returns" "$(secured_call RecordService/Fetch '{"topic": "orders"}' | jq -r "$records")" "0 $key $value"
expect_refusal Unauthenticated grpcurl -cacert "$scratch/tls/ca.crt" "$(address_of client)" list
LOGIN=$(printf admin:not-the-password | base64) expect_refusal Unauthenticated secured_call AdminService/ListTopics '{}'
expect_refusal "this port needs TLS" grpcurl -plaintext "$(address_of client)" list
printf 'user = "admin:%s"\n' "$password" |
    curl -fsS --noproxy '*' -K - --cacert "$scratch/tls/ca.crt" "https://$(address_of http)/metrics" |
    grep ^skidway_certificate_expiry_timestamp_seconds
expect "the status of /metrics in plain text" \
    "$(curl -s --noproxy '*' -o /dev/null -w '%{http_code}' "http://$(address_of http)/metrics")" 400

step "Passed"
