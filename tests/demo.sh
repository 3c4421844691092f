#!/bin/bash
# On a throwaway cluster, moves a running PostgreSQL to another node, and then cuts that node's power. KEEP=1 leaves the cluster up.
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
sql() { timeout 10 $cluster kubectl exec db-0 -- psql -XAtqc "$1"; }
node_of_database() { $cluster kubectl get pod db-0 -o 'jsonpath={.spec.nodeName}'; }

# commit_rows prints the number of each row that the server acknowledges. It ends with the cluster, if not before.
commit_rows() {
	local id=0
	while [[ -e $CLUSTER_STATE/kubeconfig && ! -e $CLUSTER_STATE/enough ]]; do
		if sql "insert into orders values ($((++id)))" 2>/dev/null; then echo $id; fi
	done
}

# await WHAT COMMAND...
await() {
	local end=$((SECONDS + 180))
	until "${@:2}"; do
		((SECONDS < end)) || { echo "Gave up waiting for $1." >&2 && exit 1; }
		sleep 0.2
	done
}

acknowledged() { wc -l <"$CLUSTER_STATE/acknowledged"; }
has_acknowledged() { (($(acknowledged) >= $1)); }
await_commits() { await "the database to take commits" has_acknowledged $(($(acknowledged) + ${1:-20})); }
is_on() { [[ $(node_of_database 2>/dev/null) == "$1" ]]; }
is_guarded() { [[ -n $($cluster kubectl get localpathreplicas -o 'jsonpath={.items[*].status.armed}') ]]; }

# lost_of COUNT: how many of the first acknowledged rows the database lacks.
lost_of() {
	local rows
	rows=$(head -n "$1" "$CLUSTER_STATE/acknowledged" | sort)
	comm -23 <(echo "$rows") <(sql 'select id from orders' | sort) | wc -l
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
to=$(node_of_database) moved=$(acknowledged)
lost=$(lost_of "$moved")
echo "It has moved from $from to $to. Of $moved acknowledged rows, $lost are lost."
[[ $lost == 0 && $to != "$from" ]]

step "Give it a standby that takes over by itself"
localpath set pod/db-0 --node-loss failover
await "the standby" is_guarded
await_commits
localpath ls

step "Cut the power of its node"
$cluster off "${to%%.*}"
cut_at=$SECONDS before_cut=$(acknowledged)
await "the failover" is_on "$from"
await_commits 1
echo "It takes commits again on $from, $((SECONDS - cut_at)) seconds after the cut."
touch "$CLUSTER_STATE/enough" && wait $client
kubectl get events --field-selector reason=FailedOver -o custom-columns=MESSAGE:.message
echo "Of $before_cut rows that were acknowledged before the cut, the last $(lost_of "$before_cut") are lost: a standby is seconds behind."
[[ $(lost_of "$moved") == 0 ]]

if [[ ${KEEP:-} == 1 ]]; then
	step "Restore the power"
	$cluster on "${to%%.*}"

	step "Start Kubernetes' snapshot-controller, for snapshots and backups"
	eval "$(tests/setup.sh snapshot-controller)"
	kubectl apply -k "$(go -C tests mod download -json "$snapshot_api" | sed -n 's/.*"Dir": "\(.*\)",/\1/p')/config/crd"
	# Among the control plane's processes, it ends with them.
	nsenter -p -t "$(cut -d' ' -f1 "$CLUSTER_STATE/cp/pid")" setsid -f snapshot-controller --kubeconfig "$CLUSTER_STATE/kubeconfig" &>"$CLUSTER_STATE/cp/snapshots.log"

	trap - EXIT
	step "The cluster is still up"
	echo "export KUBECONFIG=$CLUSTER_STATE/kubeconfig PATH=$PWD/bin:$CLUSTER_STATE/bin:\$PATH"
	echo "localpath doctor will name the copy that the power cut has left on $to. That node cannot be evacuated until the copy is imported or purged."
	echo "To follow docs/start.md beside this database: kubectl create namespace start; kubectl config set-context --current --namespace start"
	echo "Remove it with: CLUSTER_STATE=$CLUSTER_STATE $cluster down"
else
	step "Remove the cluster"
fi
