# What every guest has: one of Debian's kernels, a small first root, and an emulated machine.

# use_kernel NEED: guest is Debian's usual kernel, and guest=VERSION a later one.
use_kernel() {
	eval "$("$(dirname "${BASH_SOURCE[0]}")/../setup.sh" "$1")"
	kernel=$LOCALPATH_CACHE/kernel${1#guest}
	release=$(ls "$kernel/lib/modules")
}

# make_initrd DIR MODULE...: writes DIR/initrd from DIR/root. Its init loads the modules, and goes on with the standard input.
make_initrd() {
	local module order
	mkdir -p "$1"/root/{bin,host,modules}
	cp "$(find "$LOCALPATH_CACHE/runtime" -type f -path '*/bin/busybox')" "$1/root/bin/"
	modprobe -d "$kernel" -S "$release" --show-depends -a virtio_pci virtio_blk loop crc32c_generic xfs ext4 quota_v2 "${@:2}" 2>/dev/null |
		awk '$1 == "insmod" && !seen[$2]++ { printf "%s %02d\n", $2, ++n }' |
		while read -r module order; do xz -dcf "$module" >"$1/root/modules/$order.ko"; done || true
	cat - /dev/fd/3 3<&0 >"$1/root/init" <<-'END'
		#!/bin/busybox sh
		/bin/busybox --install -s /bin
		for module in /modules/*.ko; do insmod "$module" 2>/dev/null; done
	END
	chmod +x "$1/root/init"
	(cd "$1/root" && find . | cpio --quiet -o -H newc) >"$1/initrd"
}

# run_machine KERNEL INITRD QEMU_FLAG...: preempt=full makes the kernel skip BPF programs as often as it ever does.
# QEMU 7.2 can leave a pointer in the flags at the allocator's cmpxchg16b, which panics the kernel. So the CPU lacks that instruction.
run_machine() {
	qemu-system-x86_64 -accel tcg -cpu max,-cx16 -m 4G -display none -monitor none -serial stdio -no-reboot \
		-kernel "$1" -initrd "$2" -append 'console=ttyS0 quiet loglevel=1 panic=-1 mitigations=off preempt=full' "${@:3}" </dev/null
}
