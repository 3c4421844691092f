# The control plane, and the bridge that joins it to the nodes.

start_control_plane() {
	make_pki
	mkdir "$STATE/cp"
	((${1})) || touch "$STATE/cp/no-kubelets"
	touch "$STATE"/cp/{etcd,apiserver}.on
	start_unit cp init_control_plane --net
	start_unit fwd init_forwarder
	await 30 "a port on 127.0.0.1" forwarded_port
	kubeconfig "127.0.0.1:$(forwarded_port)" "$(credentials admin)" >"$STATE/kubeconfig"
	await 180 "the API server" kc get --raw /readyz
	touch "$STATE"/cp/{kcm,scheduler}.on
}

forwarded_port() { ss -Hltnp | awk -v own="pid=$(unit_pid fwd)," 'index($0, own) { sub(/.*:/, "", $4); print $4; found = 1 } END { exit !found }'; }

init_forwarder() { exec socat TCP4-LISTEN:0,bind=127.0.0.1,fork,nodelay,backlog=256 "UNIX-CONNECT:$STATE/api.sock"; }

init_control_plane() {
	local pki=$STATE/pki dir=$STATE/cp apiserver=() kcm=()
	ip -batch - <<-END
		link set lo up
		link add br0 address 02:00:00:00:00:01 type bridge
		addr add $NET.1/24 dev br0
		addr add $API_VIP/32 dev br0
		link set br0 up
	END
	echo 1 >/proc/sys/net/ipv4/ip_forward
	if [[ -e $dir/no-kubelets ]]; then
		apiserver=(--disable-admission-plugins TaintNodesByCondition)
		kcm=(--controllers '*,-nodelifecycle,-daemonset,-deployment')
	fi
	[[ -z $CLUSTER_QPS ]] || kcm+=(--kube-api-qps "$CLUSTER_QPS" --kube-api-burst "$CLUSTER_QPS")

	keep "$dir" etcd "$STATE/tools/bin/etcd" --data-dir "$dir/etcd" --unsafe-no-fsync --log-level warn &
	# In place of kube-proxy, the API server really listens on its ClusterIP, and calls a webhook's pods directly.
	keep "$dir" apiserver "$STATE/bin/kube-apiserver" --etcd-servers http://127.0.0.1:2379 \
		--advertise-address $NET.1 --secure-port 443 --service-cluster-ip-range 10.96.0.0/16 \
		--tls-cert-file "$pki/apiserver.crt" --tls-private-key-file "$pki/apiserver.key" \
		--client-ca-file "$pki/ca.crt" --authorization-mode Node,RBAC --enable-admission-plugins NodeRestriction --allow-privileged --enable-aggregator-routing \
		--service-account-issuer https://kubernetes.default.svc \
		--service-account-key-file "$pki/sa.key" --service-account-signing-key-file "$pki/sa.key" \
		--kubelet-client-certificate "$pki/admin.crt" --kubelet-client-key "$pki/admin.key" \
		--kubelet-preferred-address-types InternalIP "${apiserver[@]}" &
	keep "$dir" kcm "$STATE/bin/kube-controller-manager" --kubeconfig "$pki/kcm.conf" --leader-elect=false --secure-port 0 \
		--use-service-account-credentials --service-account-private-key-file "$pki/sa.key" \
		--root-ca-file "$pki/ca.crt" --flex-volume-plugin-dir "$dir/flex" --node-monitor-grace-period 20s --pvclaimbinder-sync-period 5s "${kcm[@]}" &
	keep "$dir" scheduler "$STATE/bin/kube-scheduler" --kubeconfig "$pki/scheduler.conf" --leader-elect=false --secure-port 0 &
	socat "UNIX-LISTEN:$STATE/api.sock,fork,backlog=256" TCP:127.0.0.1:443,nodelay 2>/dev/null &
	wait
}
