#!/bin/bash
# Shows a running PostgreSQL being moved to another node, on a throwaway cluster. KEEP=1 leaves the cluster up.
set -euo pipefail
cd "$(dirname "$0")/.."
cluster=tests/cluster/cluster
snapshot_api=github.com/kubernetes-csi/external-snapshotter/client/v8
export CLUSTER_STATE=${CLUSTER_STATE:-/tmp/localpath-cluster}

step() { printf '\n== %s\n' "$*"; }
kubectl() {
	local word shown=()
	for word; do [[ $word == *' '* ]] && shown+=("${word@Q}") || shown+=("$word"); done
	echo "\$ kubectl ${shown[*]}" >&2 && $cluster kubectl "$@"
}
localpath() { echo "\$ localpath $*" >&2 && bin/localpath "$@" --kubeconfig "$CLUSTER_STATE/kubeconfig"; }
sql() { $cluster kubectl exec db-0 -- psql -XAtqc "$1"; }
node_of_database() { $cluster kubectl get pod db-0 -o 'jsonpath={.spec.nodeName}'; }

# commit_rows prints the number of each row that the server acknowledges. It ends with the cluster, if not before.
commit_rows() {
	local id=0
	while [[ -e $CLUSTER_STATE/kubeconfig && ! -e $CLUSTER_STATE/enough ]]; do
		if sql "insert into orders values ($((++id)))" 2>/dev/null; then echo $id; fi
	done
}

await_commits() {
	local before end=$((SECONDS + 180))
	before=$(wc -l <"$CLUSTER_STATE/acknowledged")
	until (($(wc -l <"$CLUSTER_STATE/acknowledged") >= before + 20)); do
		((SECONDS < end)) || { echo "The database takes no commits." >&2 && exit 1; }
		sleep 0.2
	done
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

step "Start PostgreSQL"
eval "$(tests/setup.sh postgres)"
$cluster make-image localhost/postgres:debian "$LOCALPATH_CACHE/postgresql/root"
kubectl apply -f tests/demo.yaml
kubectl rollout status statefulset/db --timeout 3m
localpath ls
from=$(node_of_database)

step "Keep committing rows to it"
sql 'create table orders (id int primary key)'
touch "$CLUSTER_STATE/acknowledged"
commit_rows >>"$CLUSTER_STATE/acknowledged" &
client=$!
await_commits

step "Move it to the other node"
localpath move pod/db-0
await_commits
touch "$CLUSTER_STATE/enough" && wait $client
kubectl get pod db-0 -o wide

step "Look for every row that it has acknowledged"
lost=$(comm -23 <(sort "$CLUSTER_STATE/acknowledged") <(sql 'select id from orders' | sort) | wc -l)
echo "It has moved from $from to $(node_of_database). Of $(wc -l <"$CLUSTER_STATE/acknowledged") acknowledged rows, $lost are lost."
[[ $lost == 0 && $(node_of_database) != "$from" ]]

if [[ ${KEEP:-} == 1 ]]; then
	step "Start Kubernetes' snapshot-controller, for snapshots and backups"
	eval "$(tests/setup.sh snapshot-controller)"
	kubectl apply -k "$(go -C tests mod download -json "$snapshot_api" | sed -n 's/.*"Dir": "\(.*\)",/\1/p')/config/crd"
	# Among the control plane's processes, it ends with them.
	nsenter -p -t "$(cut -d' ' -f1 "$CLUSTER_STATE/cp/pid")" setsid -f snapshot-controller --kubeconfig "$CLUSTER_STATE/kubeconfig" &>"$CLUSTER_STATE/cp/snapshots.log"

	trap - EXIT
	step "The cluster is still up"
	echo "export KUBECONFIG=$CLUSTER_STATE/kubeconfig PATH=$PWD/bin:$CLUSTER_STATE/bin:\$PATH"
	echo "Remove it with: CLUSTER_STATE=$CLUSTER_STATE $cluster down"
else
	step "Remove the cluster"
fi
