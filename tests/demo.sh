#!/bin/bash
# Shows a StatefulSet keeping its data, on a throwaway cluster. KEEP=1 leaves the cluster up.
set -euo pipefail
cd "$(dirname "$0")/.."
cluster=tests/cluster/cluster
export CLUSTER_STATE=${CLUSTER_STATE:-/tmp/localpath-cluster}

step() { printf '\n== %s\n' "$*"; }
kubectl() {
	local word shown=()
	for word; do [[ $word == *' '* ]] && shown+=("${word@Q}") || shown+=("$word"); done
	echo "\$ kubectl ${shown[*]}" >&2 && $cluster kubectl "$@"
}

step "Start a cluster of two nodes"
[[ ${KEEP:-} == 1 ]] || export CLUSTER_OWNER=$$
$cluster up "${KUBERNETES:-1.34.3}" 2 >/dev/null
trap '$cluster down' EXIT
trap 'exit 130' INT TERM
kubectl get nodes -L kubernetes.io/hostname

step "Install localpath"
$cluster load-image dist/localpath.tar
case ${KUBERNETES:-} in
1.2[7-9].*) kubectl apply -k deploy/base ;;
*) kubectl apply -k deploy ;;
esac
kubectl -n localpath-system rollout status daemonset/localpath-node --timeout 3m

step "Run the StatefulSet"
kubectl apply -f examples/statefulset.yaml
kubectl rollout status statefulset/db --timeout 3m
kubectl get localpathvolumes

step "Write data"
written="written at $(date +%T)"
kubectl exec db-0 -- sh -c "echo $written >/data/proof"

step "Replace the pod"
kubectl delete pod db-0
until $cluster kubectl get pod db-0 >/dev/null 2>&1; do sleep 0.2; done
kubectl wait --for=condition=Ready pod/db-0 --timeout 3m

step "Read the data in its replacement"
found=$(kubectl exec db-0 -- cat /data/proof)
echo "$found"
[[ $found == "$written" ]] || { echo "The data differs from what was written." >&2 && exit 1; }

if [[ ${KEEP:-} == 1 ]]; then
	trap - EXIT
	step "The cluster is still up"
	echo "export KUBECONFIG=$CLUSTER_STATE/kubeconfig PATH=$CLUSTER_STATE/bin:\$PATH"
	echo "Remove it with: CLUSTER_STATE=$CLUSTER_STATE $cluster down"
else
	step "Remove the cluster"
fi
