# Killing a unit's PID 1 ends its processes, mounts and networks. Loop devices and cgroups are the machine's, and need more.

# A loop device's backing path reads as some pod saw it, so only the device number shows that it is ours.
detach_backed_by() {
	local device
	for device in $(losetup -ln -O NAME,BACK-MAJ:MIN | awk -v number="$1" '$2 == number { print $1 }'); do detach "$device"; done
}

detach() {
	local holder
	detach_backed_by "$(<"/sys/class/block/${1##*/}/dev")"
	# Kubelet puts a loop device of its own on top of each block volume.
	for holder in /sys/block/loop*/loop/backing_file; do
		holder=/dev/$(basename "${holder%/loop/*}")
		if [[ $(backing_inode "$holder") == "$(stat -c '%Hd:%Ld %i' "$1")" ]]; then detach "$holder"; fi
	done
	losetup -d "$1" 2>/dev/null || true # one that detaches itself may have gone
}

backing_inode() { losetup -ln -O BACK-MAJ:MIN,BACK-INO "$1" 2>/dev/null | xargs; }

detached() { [[ -z $(losetup -j "$1") ]]; }

remove_cgroup() { [[ ! -d $1 ]] || find "$1" -depth -type d -delete; }

power_off() {
	local pid number
	if pid=$(unit_pid "$1"); then
		# The node's own tmpfs mounts can be told only while it runs.
		for number in $(findmnt -N "$pid" -rn -t tmpfs -o MAJ:MIN,TARGET | awk '$2 ~ "^/(mnt|var/lib)/" { print $1 }'); do detach_backed_by "$number"; done
	fi
	kill_unit "$1"
	[[ ! -s $STATE/$1/loop ]] || detach_backed_by "$(<"/sys/class/block/$(basename "$(<"$STATE/$1/loop")")/dev")"
	await 30 "$1's cgroups to empty" remove_cgroup "$(<"$STATE/cgroup")/$1"
}

remove_node() {
	local device
	power_off "$1"
	if [[ -e $STATE/$1/disk.img ]]; then
		for device in $(losetup -n -O NAME -j "$STATE/$1/disk.img"); do detach "$device"; done
		await 30 "$1's disk to detach (see losetup -l)" detached "$STATE/$1/disk.img"
	fi
	rm -rf --one-file-system "${STATE:?}/$1"
}

down() {
	local unit
	[[ -e $STATE ]] || return 0
	[[ -e $STATE/.cluster ]] || die "$STATE was not made by this script, so it is left alone"
	# The owner and the process that outlives it may both come here.
	exec 8<"$STATE/.cluster" && flock 8
	[[ -e $STATE/.cluster ]] || return 0
	for unit in $(nodes); do remove_node "$unit"; done
	for unit in fwd cp; do kill_unit "$unit"; done
	[[ ! -s $STATE/cgroup ]] || await 30 "the cgroups to empty" remove_cgroup "$(<"$STATE/cgroup")"
	rm -rf --one-file-system "$STATE"
}

outlive() {
	local born
	born=$(started_at "$1") || true
	exec 7<"$STATE/.cluster"
	while [[ $STATE/.cluster -ef /dev/fd/7 ]]; do
		[[ -n $born && $(started_at "$1") == "$born" ]] || down
		sleep 0.3
	done
}
