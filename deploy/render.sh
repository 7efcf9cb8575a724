#!/bin/sh
# Renders deploy/manifests from the chart; with an argument, into that folder instead.
set -eu
chart=$(dirname "$0")/chart
out=${1:-$(dirname "$0")/manifests}

render() {
  name=$1
  shift
  {
    echo "# Rendered from deploy/chart by deploy/render.sh. CRDs are in deploy/crds, so that deleting this keeps them."
    "${HELM:-helm}" template pumice "$chart" --namespace pumice-system --set crds.volcano=false,crds.kueue=false "$@"
  } | sed '/^ *$/d' >"$out/$name.yaml"
}

render standalone
for values in "$chart"/setups/*.yaml; do
  render "$(basename "$values" .yaml)" --values "$values"
done
