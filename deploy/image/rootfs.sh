#!/bin/bash
# rootfs.sh packages     prints the Debian packages that the image draws on
# rootfs.sh fill DIR [RESTIC_DIR]     copies contents.txt's programs, their libraries and licences, and restic, to DIR
set -euo pipefail
export PATH=$PATH:/usr/sbin:/sbin

contents() { grep -v '^#' "$(dirname "$0")/contents.txt"; }

add_licence() {
	local owner
	owner=$({ dpkg-query -S "$2" || dpkg-query -S "${2#/usr}"; } 2>/dev/null | tail -n 1 | cut -d: -f1) || return 0
	[[ ! -e /usr/share/doc/$owner/copyright ]] || install -Dm644 "/usr/share/doc/$owner/copyright" "$1/usr/share/doc/$owner/copyright"
}

fill() {
	local root=$1 program package path library
	install -d "$root/etc" "$root/usr/bin"
	install -dm1777 "$root/tmp"
	ln -s /proc/self/mounts "$root/etc/mtab"
	while read -r program package; do
		path=$(command -v "$program") || {
			echo "rootfs.sh: $program is missing: install $package" >&2
			exit 1
		}
		install -m755 "$path" "$root/usr/bin/$program"
		add_licence "$root" "$(readlink -f "$path")"
		for library in $(ldd "$path" | grep -o '/[^ ]*'); do
			[[ ! -e $root$library ]] || continue
			install -Dm755 "$library" "$root$library"
			add_licence "$root" "$(readlink -f "$library")"
		done
	done < <(contents)

	# The public authorities, and none that only this machine trusts.
	install -d "$root/etc/ssl/certs"
	awk 1 /usr/share/ca-certificates/mozilla/*.crt >"$root/etc/ssl/certs/ca-certificates.crt"
	add_licence "$root" /usr/share/ca-certificates/mozilla
	if [[ -n ${2:-} ]]; then
		install -m755 "$2/bin/restic" "$root/usr/bin/"
		install -Dm644 "$2/LICENSE" "$root/usr/share/doc/restic/copyright"
	fi
}

case ${1:-} in
packages) contents | awk '{ print $2 } END { print "ca-certificates" }' | sort -u ;;
fill) fill "${2:?give the directory to fill}" "${3:-}" ;;
*) sed -n '2,3s/^# //p' "$0" >&2 && exit 2 ;;
esac
