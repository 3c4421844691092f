#!/bin/bash
# boot.sh DISK COMMAND: runs a shell command as root in a guest with Debian's kernel, and exits with its status.
# The guest has no network, sees this machine's files read-only, and has DISK, unless that is empty, as /dev/vda.
set -euo pipefail
eval "$("$(dirname "$0")/../setup.sh" guest)"
kernel=$LOCALPATH_CACHE/kernel
release=$(ls "$kernel/lib/modules")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

mkdir -p "$work"/root/{bin,host,modules}
cp "$(find "$LOCALPATH_CACHE/runtime" -type f -path '*/bin/busybox')" "$work/root/bin/"
modprobe -d "$kernel" -S "$release" --show-depends -a virtio_pci virtio_blk 9pnet_virtio 9p loop crc32c_generic xfs ext4 quota_v2 2>/dev/null |
	awk '$1 == "insmod" && !seen[$2]++ { printf "%s %02d\n", $2, ++n }' |
	while read -r module order; do xz -dcf "$module" >"$work/root/modules/$order.ko"; done || true
printf '%s\n' "$2" >"$work/root/command"
cat >"$work/root/init" <<'END'
#!/bin/busybox sh
/bin/busybox --install -s /bin
for module in /modules/*.ko; do insmod "$module" 2>/dev/null; done
mount -t 9p -o ro,trans=virtio,cache=loose,msize=512000 host /host
mount -t proc proc /host/proc
mount -t sysfs sysfs /host/sys
mount -t devtmpfs devtmpfs /host/dev
mount -t tmpfs -o size=90% tmpfs /host/run
cp /bin/busybox /command /host/run/
ip link set lo up
exec switch_root /host /run/busybox sh -c 'PATH=/usr/sbin:/usr/bin TMPDIR=/run /bin/bash -e /run/command; echo "guest status $?"; /run/busybox poweroff -f'
END
chmod +x "$work/root/init"
(cd "$work/root" && find . | cpio --quiet -o -H newc) >"$work/initrd"

qemu-system-x86_64 -accel tcg -cpu max -smp 2 -m 4G -nic none -display none -monitor none -serial stdio -no-reboot \
	-kernel "$kernel/boot/vmlinuz-$release" -initrd "$work/initrd" -append 'console=ttyS0 quiet loglevel=1 panic=-1 mitigations=off' \
	-virtfs local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap \
	${1:+-drive "file=$1,format=raw,if=virtio"} </dev/null | tee "$work/console"
grep -q '^guest status 0' "$work/console"
