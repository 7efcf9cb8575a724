#!/bin/sh
# Writes the Python stubs into framework/, or into the folder given. It needs grpcio-tools.
set -eu
here=$(dirname "$0")
out=${1:-$here/../framework}
"${PYTHON:-python}" -m grpc_tools.protoc -I "$here" --python_out="$out" --pyi_out="$out" --grpc_python_out="$out" \
    "$here/pumice/remote/v1/plugin.proto"
