#!/bin/bash
# boot.sh DISK COMMAND: runs a shell command as root in a guest with Debian's kernel, and exits with its status.
# The guest has no network, sees this machine's files read-only, and has DISK, unless that is empty, as /dev/vda.
#
#   GUEST_KERNEL   a later kernel's version, such as 6.12
#   GUEST_COUNTS   if set, the guest has one core, and its clock counts that core's instructions
set -euo pipefail
. "$(dirname "$0")/machine.sh"
use_kernel "guest${GUEST_KERNEL:+=$GUEST_KERNEL}"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

mkdir "$work/root"
printf '%s\n' "$2" >"$work/root/command"
make_initrd "$work" 9pnet_virtio 9p ${GUEST_KERNEL:+btrfs} <<'END'
mount -t 9p -o ro,trans=virtio,cache=loose,msize=512000 host /host
mount -t proc proc /host/proc
mount -t sysfs sysfs /host/sys
mount -t devtmpfs devtmpfs /host/dev
mount -t tmpfs -o size=90% tmpfs /host/run
cp /bin/busybox /command /host/run/
ip link set lo up
exec switch_root /host /run/busybox sh -c 'PATH=/usr/sbin:/usr/bin TMPDIR=/run /bin/bash -e /run/command; echo "guest status $?"; /run/busybox poweroff -f'
END

cores=(-smp 2)
[[ -z ${GUEST_COUNTS:-} ]] || cores=(-smp 1 -icount shift=2)
run_machine "$kernel/boot/vmlinuz-$release" "$work/initrd" "${cores[@]}" -nic none \
	-virtfs local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap \
	${1:+-drive "file=$1,format=raw,if=virtio"} | tee "$work/console"
grep -q '^guest status 0' "$work/console"
