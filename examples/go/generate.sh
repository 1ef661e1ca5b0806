#!/bin/sh
# Generates the stubs in skidwayv1/. It needs protoc, or PROTOC set to a command that stands for it.
set -eu
cd "$(dirname "$0")"

options=module=example
for file in ../../proto/skidway/v1/*.proto; do
    options=$options,M${file#../../proto/}=example/skidwayv1
done
${PROTOC:-protoc} -I ../../proto \
    --plugin=protoc-gen-go="$(go tool -n protoc-gen-go)" --go_out="$options:." \
    --plugin=protoc-gen-go-grpc="$(go tool -n protoc-gen-go-grpc)" --go-grpc_out="$options:." \
    ../../proto/skidway/v1/*.proto
