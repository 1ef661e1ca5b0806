#!/bin/sh
# Generates the stubs, with their types, in skidway/v1/. It needs the packages of requirements.txt.
set -eu
cd "$(dirname "$0")"

python3 -m grpc_tools.protoc -I ../../proto --python_out=. --grpc_python_out=. --mypy_out=quiet:. \
    --mypy_grpc_out=quiet:. ../../proto/skidway/v1/*.proto
