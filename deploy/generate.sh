#!/bin/bash
# Writes the files that are generated: from pkg/api the deep copies and CRDs, from the chart the plain manifests,
# from the chart and the commands the end of docs/reference.md, and from its C source the write tracker's BPF object.
set -euo pipefail
cd "$(dirname "$0")/.."
eval "$(tests/setup.sh controller-gen helm clang)"

(
	cd pkg/internal/storage/track/bpf
	clang-14 -target bpfel -mcpu=v3 -O2 -g -Wall -Werror -fdebug-compilation-dir=. -I"/usr/include/$(uname -m)-linux-gnu" -c writes.c -o writes.o
	llvm-strip-14 -g writes.o
)

controller-gen object paths=./pkg/api/...
controller-gen crd paths=./pkg/api/... output:stdout >deploy/chart/files/crds.yaml

# render FILE HELM_FLAG...
render() {
	{
		echo "# Generated from deploy/chart by make generate. Do not edit."
		helm template localpath deploy/chart --kube-version 1.30.0 "${@:2}" | sed '/^# Source: /d; /^$/d'
	} >"deploy/$1"
}
render base/localpath.yaml --set admissionPolicy=false
render policy.yaml --show-only templates/policy.yaml
render monitoring.yaml --set serviceMonitor.enabled=true --show-only templates/monitoring.yaml
render windows/daemonset.yaml --set windows.enabled=true --show-only templates/windows.yaml

go test -count=1 -vet=off -run TestTheReferenceIsCurrent ./pkg/cli -update >/dev/null
