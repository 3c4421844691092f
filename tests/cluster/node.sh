# A node is a machine in miniature: its own ext4 disk as /, with the machine's /usr and /dev.

nodes() {
	local dir
	for dir in "$STATE"/n[1-9]; do [[ ! -d $dir ]] || echo "${dir##*/}"; done
}

in_node() {
	local pid
	[[ $1 == n[1-9] ]] && pid=$(unit_pid "$1") || die "$1 is not a running node"
	! is_guest "$1" || { in_guest "$@"; return; }
	nsenter -t "$pid" -m -u -i -n -p -C env -i PATH=/k8s:/runtime/usr/bin:/runtime/usr/sbin:$SYS_PATH "${@:2}"
}

# name_node UNIT NAME LABEL
name_node() {
	local dir=$STATE/$1
	cert "$1" "/O=system:nodes/CN=system:node:$2" "IP:$NET.1${1#n}"
	kubeconfig "$NET.1:443" "$(credentials "$1")" >"$dir/kubelet.conf"
	cp "$STATE/pki/ca.crt" "$STATE/pki/$1".{crt,key} "$dir/"
	echo "$2 $3" >"$dir/name"
}

# configure_node UNIT NAME LABEL
configure_node() {
	local dir=$STATE/$1 i=${1#n}
	[[ $1 == n[1-9] && ! -e $dir ]] || die "$1 is not a free name from n1 to n9"
	mkdir -p "$dir/root" "$dir/cni"
	name_node "$@"
	cat >"$dir/kubelet.yaml" <<-END
		apiVersion: kubelet.config.k8s.io/v1beta1
		kind: KubeletConfiguration
		containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
		authentication: {x509: {clientCAFile: /unit/ca.crt}}
		tlsCertFile: /unit/$1.crt
		tlsPrivateKeyFile: /unit/$1.key
		cgroupDriver: cgroupfs
		cgroupsPerQOS: false
		enforceNodeAllocatable: []
		protectKernelDefaults: true
		failSwapOn: false
		oomScoreAdj: 0
		maxOpenFiles: $(ulimit -Hn)
		makeIPTablesUtilChains: false
		volumePluginDir: /var/lib/kubelet/volumeplugins
		imageGCHighThresholdPercent: 100
		evictionHard: {nodefs.available: "0%"}
		nodeLeaseDurationSeconds: 12
		syncFrequency: 10s
		volumeStatsAggPeriod: 5s
	END
	cat >"$dir/containerd.toml" <<-END
		version = 2
		disabled_plugins = ["io.containerd.snapshotter.v1.aufs", "io.containerd.snapshotter.v1.btrfs",
		  "io.containerd.snapshotter.v1.devmapper", "io.containerd.snapshotter.v1.zfs"]
		[plugins."io.containerd.grpc.v1.cri"]
		sandbox_image = "localhost/pause:1"
		restrict_oom_score_adj = true
		disable_cgroup = true
		disable_apparmor = true
		cni = {bin_dir = "/runtime/usr/lib/cni", conf_dir = "/unit/cni"}
		containerd.runtimes.runc = {runtime_type = "io.containerd.runc.v2", options = {BinaryName = "/unit/patient-runc"}}
	END
	# On a real node a pause freezes the pod's cgroup, and an exec waits. Here it freezes the container's own, and runc would refuse.
	install /dev/stdin "$dir/patient-runc" <<-'END'
		#!/bin/sh
		for argument; do
		  shift
		  set -- "$@" "$argument"
		  [ "$argument" != exec ] || set -- "$@" --ignore-paused
		done
		exec runc "$@"
	END
	cat >"$dir/cni/pods.conflist" <<-END
		{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "bridge", "bridge": "cni0", "isGateway": true,
		  "ipam": {"type": "host-local", "dataDir": "/run/cni-ipam", "ranges": [[{"subnet": "$PODS.$i.0/24"}]],
		    "routes": [{"dst": "$PODS.0.0/16"}, {"dst": "$NET.0/24"}, {"dst": "$API_VIP/32"}]}}]}
	END
}

# add_node UNIT NAME LABEL
add_node() {
	local dir=$STATE/$1
	configure_node "$@"
	truncate -s 20G "$dir/disk.img"
	mkfs.ext4 -q -E lazy_itable_init=1,lazy_journal_init=1,nodiscard "$dir/disk.img"
	losetup --find --show "$dir/disk.img" >"$dir/loop"
	start_service "$1" containerd
	power_on "$1"
	import_images "$1"
	start_service "$1" kubelet
}

power_on() {
	local i=${1#n} init=init_node
	! is_guest "$1" || init=init_guest
	rm -f "$STATE/$1"/{wired,ready,*.pid}
	start_unit "$1" $init --mount --propagation private --net --uts --ipc --cgroup
	in_net cp ip link del "$1" 2>/dev/null || true
	in_net cp ip -batch - <<-END
		link add $1 type veth peer name eth0 address 02:00:00:00:01:0$i netns $(unit_pid "$1")
		link set $1 master br0 up
		route replace $PODS.$i.0/24 via $NET.1$i
	END
	if is_guest "$1"; then
		touch "$STATE/$1/wired"
		await 600 "$1's containerd" guest_is_up "$1"
		return
	fi
	in_net "$1" ip -batch - <<-END
		link set lo up
		addr add $NET.1$i/24 dev eth0
		link set eth0 up
		route add $PODS.0.0/16 via $NET.1
		route add $API_VIP/32 via $NET.1
	END
	touch "$STATE/$1/wired"
	await 60 "$1's containerd" test -e "$STATE/$1/ready"
}

furnish_root() {
	local dir
	mkdir -p usr k8s runtime unit dev proc sys run tmp root mnt opt var/lib/kubelet var/log etc
	for dir in bin sbin lib lib64; do ln -s "usr/$dir" "$dir"; done
	ln -s /run var/run
	ln -s /proc/self/mounts etc/mtab
	cp -a /etc/alternatives /etc/ld.so.cache /etc/mke2fs.conf etc/
	cp -L /etc/os-release etc/
	write_identity
}

write_identity() {
	echo 'root:x:0:0::/root:/bin/sh' >etc/passwd
	echo 'root:x:0:' >etc/group
	echo "127.0.0.1 localhost" >etc/hosts
	echo "nameserver 127.0.0.1" >etc/resolv.conf
	tr -d - </proc/sys/kernel/random/uuid >etc/machine-id
}

init_node() {
	local dir=$STATE/$1 pair file
	hostname "os-$1"
	# The mount namespace starts out private, so none of this reaches the machine.
	mount -o noinit_itable "$(<"$dir/loop")" "$dir/root"
	cd "$dir/root"
	[[ -e etc/machine-id ]] || furnish_root
	mount --bind -o ro /usr usr
	mount --bind -o ro "$STATE/bin/" k8s
	mount --bind -o ro "$STATE/tools/runtime" runtime
	mount --bind "$dir" unit
	mount --bind /dev dev
	mount -t devpts -o newinstance,ptmxmode=0666 devpts dev/pts
	mount -t tmpfs tmpfs dev/shm
	mount -t tmpfs -o mode=755 tmpfs run
	mount -t proc proc proc
	mount -t sysfs sysfs sys
	mount -t cgroup2 cgroup2 sys/fs/cgroup # rooted at this node's cgroup by the cgroup namespace
	mkdir -p sys/fs/cgroup/init
	echo 1 >sys/fs/cgroup/init/cgroup.procs
	# Without the machine's firmware id, kubelet takes the node's own machine-id as its system UUID.
	[[ ! -d sys/devices/virtual/dmi ]] || mount -t tmpfs -o ro tmpfs sys/devices/virtual/dmi

	# Kubelet would set these for the whole machine. It is shown files that already agree.
	for pair in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
		kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
		file=${pair%=*}
		echo "${pair#*=}" >"run/sysctl.${file##*/}"
		mount --bind -o ro "run/sysctl.${file##*/}" "proc/sys/$file"
	done

	mkdir -p .old
	pivot_root . .old
	cd /
	umount -l /.old
	mount --make-rshared /
	export PATH=/runtime/usr/bin:/runtime/usr/sbin:$SYS_PATH

	await 60 "the node's link" test -e /unit/wired
	keep /unit containerd containerd --config /unit/containerd.toml &
	await 60 containerd test -S /run/containerd/containerd.sock
	touch /unit/ready
	keep /unit kubelet run_kubelet "$1" &
	wait
}

run_kubelet() {
	local name label
	read -r name label </unit/name
	exec /k8s/kubelet --config /unit/kubelet.yaml --kubeconfig /unit/kubelet.conf \
		--hostname-override "$name" --node-labels "kubernetes.io/hostname=$label" --node-ip "$NET.1${1#n}" --v 2
}
