# Images are made from the machine's own programs, so that nothing is pulled.

import_image() { in_node "$1" ctr -n k8s.io images import - <"$2" >/dev/null; }

import_images() {
	local archive
	for archive in "$STATE"/images/*.tar; do import_image "$1" "$archive"; done
}

load_image() {
	local node kept
	kept=$(mktemp "$STATE/images/XXXXXX.tar")
	cp "$1" "$kept"
	for node in $(nodes); do import_image "$node" "$kept"; done
}

add_libraries() {
	local library
	for library in $(ldd "$2" 2>/dev/null | grep -o '/[^ ]*'); do
		[[ -e $1$library ]] || install -Dm755 "$library" "$1$library"
	done
}

# make_image NAME ENTRYPOINT_JSON [PATH...]: a program goes to /usr/bin, and a directory's contents to /.
make_image() {
	local root file program
	root=$(mktemp -d "$STATE/image.XXXXXX")
	mkdir -p "$root"/{bin,etc,usr/bin}
	install -dm1777 "$root/tmp"
	cp "$(find "$STATE/tools/runtime/" -type f -path '*/bin/busybox')" "$root/bin/"
	for file in $("$root/bin/busybox" --list); do [[ $file == busybox ]] || ln -s busybox "$root/bin/$file"; done
	for file in "${@:3}"; do
		if [[ -d $file ]]; then cp -a --remove-destination "$file/." "$root/"; else cp -L "$file" "$root/usr/bin/"; fi
		for program in $(find -H "$file" -type f -executable); do add_libraries "$root" "$program"; done
	done
	"$HERE/../../deploy/image/archive.sh" "$root" "$1" "$2" "$root.tar"
	load_image "$root.tar"
	rm -rf "$root" "$root.tar"
}
