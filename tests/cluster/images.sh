# Images are made from the machine's own programs, so that nothing is pulled.

import_image() { in_node "$1" ctr -n k8s.io images import - <"$2" >/dev/null; }

load_image() {
	local node kept
	kept=$(mktemp "$STATE/images/XXXXXX.tar")
	cp "$1" "$kept"
	for node in $(nodes); do import_image "$node" "$kept"; done
}

# make_image NAME ENTRYPOINT_JSON [FILE...]
make_image() {
	local root=$STATE/image file library
	mkdir -p "$root"/{bin,etc,usr/bin}
	install -dm1777 "$root/tmp"
	cp "$(find "$STATE/tools/runtime/" -type f -path '*/bin/busybox')" "$root/bin/"
	for file in $("$root/bin/busybox" --list); do [[ $file == busybox ]] || ln -s busybox "$root/bin/$file"; done
	for file in "${@:3}"; do
		cp -L "$file" "$root/usr/bin/"
		for library in $(ldd "$file" | grep -o '/[^ ]*'); do install -Dm755 "$library" "$root$library"; done
	done
	"$HERE/../../deploy/image/archive.sh" "$root" "$1" "$2" "$STATE/image.tar"
	load_image "$STATE/image.tar"
	rm -rf "$root" "$STATE/image.tar"
}
