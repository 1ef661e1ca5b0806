#!/usr/bin/env bash
# Lints the protos with buf, and uses a cluster with grpcurl alone, which learns the API by reflection.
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

step "Passed"
