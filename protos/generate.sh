#!/bin/sh
# Writes the Python stubs into framework/, or into the folder given.
# Stubs refuse a grpcio or protobuf that is older than their generator, so this installs the oldest one that
# pyproject.toml allows. To use another, set PYTHON to an interpreter that has grpcio-tools.
set -eu
here=$(dirname "$0")
out=${1:-$here/../framework}
if [ -z "${PYTHON:-}" ]; then
    venv=$(mktemp -d)
    trap 'rm -rf "$venv"' EXIT
    python3 -m venv "$venv"
    PYTHON=$venv/bin/python
    "$PYTHON" -m pip install -q grpcio-tools==1.66.0
fi
"$PYTHON" -m grpc_tools.protoc -I "$here" --python_out="$out" --pyi_out="$out" --grpc_python_out="$out" \
    "$here/pumice/remote/v1/plugin.proto"
