#!/bin/bash
# setup.sh NEED...: gets what is missing, and prints the shell line that puts it on PATH.
#
#   image  disks  cc  cluster  kubernetes=VERSION  snapshot-controller  sqlite  postgres  mariadb  fio  git  rsync  wine
#   guest  guest=KERNEL_VERSION  systemd  clang  buildah  arm64
#   restic  stores  conformance  release=COMMIT  controller-gen  typecheck  helm  golangci-lint  promtool
#
# Plain tools are installed with apt. Whatever would start a service or replace one of the machine's own
# programs is only unpacked, into the cache.
#
#   LOCALPATH_CACHE   where downloads are kept (default ~/.cache/localpath)
#   KUBERNETES_DIR    holds VERSION/bin/kubelet and the rest, in place of a download
set -euo pipefail
ROOT=$(cd "$(dirname "$0")/.." && pwd)
CACHE=${LOCALPATH_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/localpath}
export PATH=$CACHE/bin:$PATH:/usr/sbin:/sbin CGO_ENABLED=0 GOGC=${GOGC:-400}

say() { echo "setup: $*" >&2; }
die() { say "$*" && exit 1; }

apt_ready() {
	[[ $EUID == 0 ]] && command -v apt-get >/dev/null || die "missing: $*. Install that, or run this as root on Debian"
	[[ -n ${APT_UPDATED:-} ]] || apt-get -o DPkg::Lock::Timeout=300 update -qq
	APT_UPDATED=1
}

# packages PROGRAM:PACKAGE...
packages() {
	local pair missing=()
	for pair; do command -v "${pair%:*}" >/dev/null || [[ -e ${pair%:*} ]] || missing+=("${pair#*:}"); done
	((${#missing[@]} == 0)) || install_packages "${missing[@]}"
}

install_packages() {
	apt_ready "$@"
	say "installing $*"
	DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300 install -y -qq --no-install-recommends "$@" >/dev/null
}

# provide DIR COMMAND...: unless DIR exists, has the command fill $work, which then becomes DIR.
provide() {
	[[ ! -e $1 ]] || return 0
	local work=$1.part
	rm -rf "$work" && mkdir -p "$work"
	"${@:2}"
	mv "$work" "$1"
}

# provide_aside DIR COMMAND...: provide, for a long build. Others may use the cache meanwhile.
provide_aside() {
	flock -u 9
	exec 8>"$1.lock" && flock 8
	provide "$@"
	flock -u 8 && flock 9
}

unpack() {
	apt_ready "$@"
	say "unpacking $*"
	(cd "$work" && apt-get -qq -o APT::Sandbox::User=root download "$@" && for deb in *.deb; do dpkg-deb -x "$deb" . && rm "$deb"; done)
}

# unpack_kernel [VERSION]
unpack_kernel() {
	local package=linux-image${1:+-$1}-amd64 needs
	apt_ready a kernel
	needs=$(apt-cache depends "$package" 2>/dev/null) ||
		die "apt has no $package. Add Debian's security updates, the suite bookworm-security, to its sources"
	unpack "$(awk '/Depends: linux-image-[0-9]/ { print $2; exit }' <<<"$needs")"
	[[ -e $work/lib ]] || ln -s usr/lib "$work/lib"
	depmod -b "$work" "$(ls "$work/lib/modules")"
}

# Leaves the files of a machine that boots into systemd. An empty list of installed packages has apt name all that they need.
unpack_system() {
	local dir
	apt_ready systemd
	unpack $(apt-get -o Dir::State::status=/dev/null -s install --no-install-recommends \
		systemd bash dash coreutils findutils grep sed util-linux mount kmod iproute2 libseccomp2 cryptsetup-bin e2fsprogs | awk '$1 == "Inst" { print $2 }')
	for dir in bin sbin lib lib64; do
		mkdir -p "$work/usr/$dir"
		[[ -L $work/$dir ]] || { cp -a --remove-destination "$work/$dir/." "$work/usr/$dir/" && rm -rf "${work:?}/$dir" && ln -s "usr/$dir" "$work/$dir"; }
	done
}

# Leaves the files of an image: the server, the few tools that the tests run, and a user for them.
unpack_postgres() {
	local major program
	apt_ready PostgreSQL
	major=$(apt-cache depends postgresql | awk '/Depends: postgresql-[0-9]+$/ { sub(/.*-/, ""); print }')
	unpack "postgresql-$major" "postgresql-client-$major"
	# LLVM serves only the JIT, and libxslt only an extension.
	apt-cache depends "postgresql-$major" "postgresql-client-$major" |
		awk '$1 == "Depends:" && $2 ~ /^lib/ && $2 !~ /llvm|xslt/ { print $2 }' | sort -u >"$work/libraries"

	mkdir -p "$work"/root/{etc,usr/bin}
	for program in postgres initdb pg_ctl pg_isready psql pgbench pg_amcheck pg_checksums; do
		(cd "$work" && cp --parents "usr/lib/postgresql/$major/bin/$program" root/)
		ln -s "../lib/postgresql/$major/bin/$program" "$work/root/usr/bin/"
	done
	(cd "$work" && cp -r --parents "usr/lib/postgresql/$major"/lib/{plpgsql,dict_snowball,amcheck,libpqwalreceiver}.so "usr/share/postgresql/$major" root/)
	echo 'postgres:x:999:999::/var/lib/postgresql:/bin/sh' >"$work/root/etc/passwd"
	echo 'postgres:x:999:' >"$work/root/etc/group"
	rm -rf "${work:?}/usr"
}

unpack_mariadb() {
	unpack mariadb-server-core mariadb-client-core
	apt-cache depends mariadb-server-core mariadb-client-core | awk '$1 == "Depends:" && $2 ~ /^lib/ { print $2 }' | sort -u >"$work/libraries"
	mkdir -p "$work"/root/usr/bin
	cp "$work/usr/sbin/mariadbd" "$work/usr/bin/mariadb" "$work/root/usr/bin/"
	(cd "$work" && cp -r --parents usr/share/m*/{english,charsets} root/)
	rm -rf "${work:?}/usr"
}

# database NAME COMMAND: the command leaves an image's files, and a list of the libraries that they need.
database() {
	local library missing=()
	provide "$CACHE/$1" "$2"
	for library in $(<"$CACHE/$1/libraries"); do
		dpkg-query -Wf '${db:Status-Status}\n' "$library" 2>/dev/null | grep -qx installed || missing+=("$library")
	done
	((${#missing[@]} == 0)) || install_packages "${missing[@]}"
}

conda_program() { command -v micromamba || command -v conda; }

# from_conda SPEC...: the programs are static, so they are taken out of their environment.
from_conda() {
	say "fetching $* from conda-forge"
	"$(conda_program)" create -q -y -p "$work/env" --override-channels -c conda-forge "$@" >/dev/null
	mv "$work/env/bin" "$work/bin" && rm -rf "$work/env"
}

fetch_kubernetes() {
	if conda_program >/dev/null; then
		from_conda "kubernetes-server=$1" "kubernetes-client=$1"
		return
	fi
	packages curl:curl /etc/ssl/certs/ca-certificates.crt:ca-certificates
	local program url
	for program in kube-apiserver kube-controller-manager kube-scheduler kubelet kubectl; do
		url=${KUBERNETES_RELEASES:-https://dl.k8s.io/release}/v$1/bin/linux/$(go env GOHOSTARCH)/$program
		say "downloading $url"
		curl -fsSL --create-dirs -o "$work/bin/$program" "$url"
		echo "$(curl -fsSL "$url.sha256")  $work/bin/$program" | sha256sum --check --quiet || die "$program does not match its checksum"
		chmod +x "$work/bin/$program"
	done
}

kubernetes() {
	if [[ -n ${KUBERNETES_DIR:-} ]]; then
		[[ -x $KUBERNETES_DIR/$1/bin/kubelet ]] || die "KUBERNETES_DIR is set, but there is no $KUBERNETES_DIR/$1/bin/kubelet"
	else
		provide "$CACHE/kubernetes/$1" fetch_kubernetes "$1"
	fi
}

# go_tool NAME PACKAGE: built at the version in tests/tools/go.mod.
go_tool() {
	[[ -e $CACHE/bin/$1 ]] || say "building $1"
	go -C "$ROOT/tests/tools" build -buildvcs=false -o "$CACHE/bin/$1" "$2"
}

fetch_program() {
	if conda_program >/dev/null; then from_conda "$1"; else say "building $2" && GOBIN=$work/bin go install "$2"; fi
}

# big_tool NAME VERSION CONDA_PACKAGE GO_PACKAGE
big_tool() {
	provide "$CACHE/$1-$2" fetch_program "$3=$2" "$4@v$2"
	ln -sf "$CACHE/$1-$2/bin/$1" "$CACHE/bin/$1"
}

# Leaves the program and its licence.
fetch_restic() {
	local source
	if conda_program >/dev/null; then
		say "fetching restic $1 from conda-forge"
		"$(conda_program)" create -q -y -p "$work/env" --override-channels -c conda-forge "restic=$1" >/dev/null
		source=$(sed -n 's/.*"extracted_package_dir": "\(.*\)".*/\1/p' "$work"/env/conda-meta/restic-*.json)/info/licenses
		mv "$work/env/bin" "$work/bin" && rm -rf "$work/env"
	else
		say "building restic $1"
		GOBIN=$work/bin go install "github.com/restic/restic/cmd/restic@v$1"
		source=$(go env GOMODCACHE)/github.com/restic/restic@v$1
	fi
	install -m644 "$source/LICENSE" "$work/"
}

restic() {
	local version
	version=$(<"$ROOT/deploy/image/restic-version")
	provide "$CACHE/restic-$version" fetch_restic "$version"
	ln -sfn "restic-$version" "$CACHE/restic"
	ln -sf "$CACHE/restic/bin/restic" "$CACHE/bin/restic"
}

bootstrap_debian() {
	say "making a Debian for base images"
	debootstrap --variant=minbase bookworm "$work" >/dev/null
}

build_conformance() {
	say "building Kubernetes' External Storage suite, which takes minutes"
	go -C "$ROOT/tests/conformance/suite" test -c -ldflags '-s -w' -o "$work/external-storage.test" .
	go -C "$ROOT/tests/conformance/suite" build -buildvcs=false -ldflags '-s -w' -o "$work/" ./agnhost tool
}

conformance() {
	local hash
	hash=$(cd "$ROOT/tests/conformance/suite" && find . -type f -exec sha256sum {} + | LC_ALL=C sort -k2 | sha256sum | cut -c-16)
	provide_aside "$CACHE/conformance-$hash" build_conformance
	ln -sfn "conformance-$hash" "$CACHE/conformance"
}

# build_release COMMIT: with that commit's own Makefile.
build_release() {
	say "building release $1 from git history"
	git -C "$ROOT" archive "$1" | tar -x -C "$work"
	make -s -C "$work" image VERSION="$1" IMAGE="localhost/localpath:$1"
}

need() {
	case $1 in
	image) packages mount:mount mkfs.ext4:e2fsprogs mkfs.xfs:xfsprogs /usr/share/ca-certificates/mozilla:ca-certificates ;;
	restic) restic ;;
	# rclone serves both S3 and restic's REST protocol.
	stores) restic; packages curl:curl; big_tool rclone 1.73.3 rclone github.com/rclone/rclone ;;
	buildah) packages buildah:buildah debootstrap:debootstrap && provide_aside "$CACHE/debian" bootstrap_debian ;;
	# Installed, the emulator would register itself with the kernel.
	arm64) provide "$CACHE/qemu-user" unpack qemu-user-static && ln -sf "$CACHE/qemu-user/usr/bin/qemu-aarch64-static" "$CACHE/bin/" ;;
	disks) need image && packages mkfs.btrfs:btrfs-progs fsfreeze:util-linux ;;
	cc) packages gcc:gcc /usr/include/stdio.h:libc6-dev ;;
	clang) packages clang-14:clang-14 llvm-strip-14:llvm-14 /usr/include/bpf/bpf_helpers.h:libbpf-dev /usr/include/linux/bpf.h:linux-libc-dev ;;
	cluster)
		need image
		packages ip:iproute2 iptables:iptables pgrep:procps socat:socat openssl:openssl "/usr/lib/$(uname -m)-linux-gnu/libseccomp.so.2:libseccomp2"
		provide "$CACHE/runtime" unpack containerd runc containernetworking-plugins busybox-static
		go_tool etcd go.etcd.io/etcd/server/v3
		;;
	kubernetes=*) kubernetes "${1#*=}" ;;
	snapshot-controller) go_tool "$1" github.com/kubernetes-csi/external-snapshotter/v8/cmd/snapshot-controller ;;
	sqlite) packages sqlite3:sqlite3 ;;
	conformance) conformance ;;
	postgres) database postgresql unpack_postgres ;;
	mariadb) database mariadb unpack_mariadb ;;
	release=*) provide_aside "$CACHE/release-${1#*=}" build_release "${1#*=}" ;;
	fio | git | rsync) packages "$1:$1" ;;
	promtool)
		if ! command -v promtool >/dev/null || ! command -v prometheus >/dev/null; then
			provide "$CACHE/prometheus" unpack prometheus
			ln -sf "$CACHE/prometheus/usr/bin/"prom{tool,etheus} "$CACHE/bin/"
		fi
		;;
	guest | guest=*)
		need disks
		packages qemu-system-x86_64:qemu-system-x86 cpio:cpio depmod:kmod xz:xz-utils
		provide "$CACHE/runtime" unpack containerd runc containernetworking-plugins busybox-static
		provide "$CACHE/kernel${1#guest}" unpack_kernel "${1:6}"
		;;
	systemd) provide "$CACHE/guest-root" unpack_system ;;
	wine) packages wine:wine /usr/lib/wine/wine64:wine64 x86_64-w64-mingw32-gcc:gcc-mingw-w64-x86-64-win32 ;;
	controller-gen) go_tool "$1" sigs.k8s.io/controller-tools/cmd/controller-gen ;;
	typecheck) go_tool "$1" ./typecheck ;;
	helm) big_tool helm 4.2.0 kubernetes-helm helm.sh/helm/v4/cmd/helm ;;
	golangci-lint) big_tool golangci-lint 2.12.2 golangci-lint github.com/golangci/golangci-lint/v2/cmd/golangci-lint ;;
	*) die "unknown need $1: see the top of $0" ;;
	esac
}

# A caller that evals the output must fail too.
trap '[[ $? == 0 ]] || echo false' EXIT
mkdir -p "$CACHE/bin"
exec 9>"$CACHE/lock" && flock 9
# In a subshell, so that the trap does not print where this is redirected to.
(for item; do need "$item"; done) >&2
printf 'export LOCALPATH_CACHE=%q PATH=%q\n' "$CACHE" "$PATH"
