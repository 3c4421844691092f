# A guest is a node as people run one: its own kernel, systemd, pod cgroups with enforced limits, and project quotas.
# It is emulated, and so slow. Its unit holds only the emulator, and a bridge from there to the node's link.

. "$HERE/../guest/machine.sh"

is_guest() { [[ -e $STATE/$1/initrd ]]; }

# add_guest UNIT NAME LABEL
add_guest() {
	local dir=$STATE/$1 kernel release
	configure_node "$@"
	use_kernel guest=6.12
	"$HERE/../setup.sh" systemd >/dev/null
	ln -s "$kernel/boot/vmlinuz-$release" "$dir/vmlinuz"
	make_initrd "$dir" virtio_net <<-'END'
		mkdir -p /dev && mount -t devtmpfs devtmpfs /dev
		mount -t ext4 -o prjquota,noinit_itable /dev/vda /host
		exec switch_root /host /usr/lib/systemd/systemd
	END

	sed -i '/^\(cgroupsPerQOS\|enforceNodeAllocatable\|protectKernelDefaults\|oomScoreAdj\|maxOpenFiles\|nodeLease\)/d; s/cgroupfs$/systemd/' "$dir/kubelet.yaml"
	echo 'nodeLeaseDurationSeconds: 16' >>"$dir/kubelet.yaml"
	sed -i '/^\(restrict_oom_score_adj\|disable_cgroup\|containerd.runtimes\)/d' "$dir/containerd.toml"
	echo 'containerd.runtimes.runc = {runtime_type = "io.containerd.runc.v2", options = {SystemdCgroup = true}}' >>"$dir/containerd.toml"

	(mkdir "$dir/tree" && cd "$dir/tree" && furnish_guest "$@")
	truncate -s 20G "$dir/disk.img"
	mkfs.ext4 -q -O quota,project -E lazy_itable_init=1,lazy_journal_init=1,nodiscard,quotatype=prjquota -d "$dir/tree" "$dir/disk.img"
	rm -rf "$dir/tree"
	power_on "$1"
	import_images "$1"
	in_node "$1" systemctl enable --quiet --now kubelet
}

furnish_guest() {
	local dir=$STATE/$1 i=${1#n}
	cp -a "$LOCALPATH_CACHE/guest-root/." .
	mkdir -p unit k8s dev proc sys run tmp root mnt var/lib/kubelet var/log usr/lib/modules etc/systemd/system
	cp -a "$kernel/lib/modules/$release" usr/lib/modules/
	cp -a "$STATE/tools/runtime" runtime
	cp "$STATE/bin/kubelet" k8s/
	cp -r "$dir"/{kubelet.yaml,kubelet.conf,containerd.toml,cni,ca.crt,"$1".crt,"$1".key} unit/
	ln -sfn /run var/run
	ln -sf /proc/self/mounts etc/mtab
	echo "os-$1" >etc/hostname
	write_identity
	cp -L /etc/os-release etc/

	cd etc/systemd/system
	printf '[Unit]\nWants=sysinit.target link.service containerd.service command.socket\n' >node.target
	ln -s node.target default.target
	service link oneshot "/bin/sh -ec 'ip link set lo up; ip link set eth0 up; ip addr add $NET.1$i/24 dev eth0; \
		ip route add $PODS.0.0/16 via $NET.1; ip route add $API_VIP/32 via $NET.1; modprobe -a overlay veth bridge loop dm_crypt'"
	service containerd notify "/runtime/usr/bin/containerd --config /unit/containerd.toml" Delegate=yes
	service kubelet simple "/k8s/kubelet --config /unit/kubelet.yaml --kubeconfig /unit/kubelet.conf --hostname-override $2 \
		--node-labels kubernetes.io/hostname=$3 --node-ip $NET.1$i --v 2" Restart=always
	# in_guest sends one line, and the last line of the answer is its status.
	printf '[Socket]\nListenStream=2222\nAccept=yes\n' >command.socket
	service command@ simple "/bin/bash -c 'read -r line; (eval \"\$\$line\"); printf \"\\\\n%%d\\\\n\" \$\$?'" \
		StandardInput=socket StandardOutput=socket
}

# service NAME TYPE COMMAND SETTING...
service() {
	printf '%s\n' '[Unit]' "After=$([[ $1 == link ]] || echo link.service)" '[Install]' WantedBy=node.target '[Service]' "Type=$2" "ExecStart=$3" \
		"Environment=PATH=/k8s:/runtime/usr/bin:/runtime/usr/sbin:$SYS_PATH" KillMode=process TimeoutStartSec=600 \
		"StandardOutput=append:/var/log/$1.log" "${@:4}" >"$1.service"
}

init_guest() {
	local dir=$STATE/$1
	await 60 "the node's link" test -e "$dir/wired"
	ip -batch - <<-END
		tuntap add tap0 mode tap
		link add br0 type bridge
		link set eth0 master br0 up
		link set tap0 master br0 up
		link set br0 up
	END
	run_machine "$dir/vmlinuz" "$dir/initrd" -smp 2 -drive "file=$dir/disk.img,format=raw,if=virtio,cache=unsafe" \
		-nic "tap,ifname=tap0,script=no,downscript=no,model=virtio-net-pci,mac=02:00:00:00:02:0${1#n}"
}

# in_guest UNIT COMMAND...: the command's errors come with its output.
in_guest() {
	{ printf '%q ' "${@:2}" && echo && cat; } | in_net cp socat -t 3600 - "TCP:$NET.1${1#n}:2222,connect-timeout=5" |
		awk 'NR > 2 { print earlier } { earlier = last; last = $0 } END { printf "%s", earlier; exit NR ? last : 1 }'
}

guest_is_up() { in_guest "$1" systemctl is-active containerd </dev/null; }
