#!/bin/bash
# run.sh [SUITE...]: runs the named suites, or all but the long ones that this user can. Under CI, leaving one out is a failure.
set -euo pipefail
cd "$(dirname "$0")/.."
# With GOGC raised the compiler takes a quarter less time. The tests run without it, since the daemons would obey it too.
export CGO_ENABLED=0 GOGC=${GOGC:-400}
# make lint runs all of vet. A part of it here would analyse every dependency again, for each set of build flags.
test_flags=(-count=1 -vet=off -exec 'env -u GOGC')

prepare() { eval "$(tests/setup.sh "$@")"; }
go_test() { go -C tests test "${test_flags[@]}" -timeout 4h "$@"; }
releases=(kubernetes=1.29.4 kubernetes=1.30.3 kubernetes=1.34.3)

suite_unit() { prepare cc && CGO_ENABLED=1 go test -race "${test_flags[@]}" ./...; }
suite_simulation() { go test "${test_flags[@]}" -timeout 3h ./pkg/simulation; }
suite_windows() { tests/wine/run.sh; }
suite_packaging() { prepare git helm && go_test ./packaging; }
suite_csi() { prepare disks promtool && go_test -p 1 ./sanity ./csi; }
suite_instant() { prepare disks sqlite postgres && go_test ${LOCALPATH_SNAPSHOTS:+-v} ./instant; }
suite_soak() { prepare guest && go_test -v ./soak; }
suite_e2e() { prepare cluster helm snapshot-controller sqlite postgres mariadb stores "${releases[@]}" && go_test -parallel 4 ./e2e; }
suite_losses() { prepare cluster helm snapshot-controller kubernetes=1.34.3 && go_test -v ./losses; }
suite_standby() { prepare cluster snapshot-controller postgres mariadb kubernetes=1.34.3 && go_test -v ./standby; }
suite_drains() { prepare cluster snapshot-controller postgres mariadb kubernetes=1.34.3 && go_test -v ./drains; }
suite_realnode() { prepare cluster helm snapshot-controller postgres mariadb stores guest=6.12 systemd kubernetes=1.34.3 && go_test -v ./realnode; }
suite_shipping() { prepare git cluster helm snapshot-controller stores buildah kubernetes=1.34.3 && go_test -v ./shipping; }
suite_demo() { CLUSTER_STATE=$(mktemp -u) tests/demo.sh; }
suite_upgrade() { prepare cluster snapshot-controller stores kubernetes=1.34.3 && go_test -v ./upgrade; }
suite_conformance() { prepare cluster snapshot-controller kubernetes=1.34.3 conformance && go_test -v ./conformance; }
suite_bench() { prepare cluster disks fio rsync sqlite postgres snapshot-controller stores kubernetes=1.34.3 && go_test -run - -bench "${BENCH:-.}" -benchtime 1x ./bench; }

# test_with_race SUITE FLAG...: each suite has a binary of its own, as another may be running.
test_with_race() {
	prepare cc && CGO_ENABLED=1 go build -race -o "bin/localpath-race-$1" ./cmd/localpath &&
		LOCALPATH_DAEMON=$PWD/bin/localpath-race-$1 go_test "${@:2}" "./$1"
}

suite_control() { prepare cluster helm snapshot-controller "${releases[@]}" && test_with_race control ${LOCALPATH_ROLLBACKS:+-v}; }

suite_moves() { prepare cluster disks snapshot-controller kubernetes=1.34.3 && test_with_race moves ${LOCALPATH_MOVES:+-v}; }

suite_backups() { prepare cluster disks helm snapshot-controller stores promtool kubernetes=1.34.3 && test_with_race backups ${LOCALPATH_BACKUPS:+-v}; }

# The emulator passes on no ioctl of XFS's, and none that grows a filesystem.
suite_arm64() {
	prepare disks arm64 && mkdir -p dist/arm64 && GOARCH=arm64 go build -o dist/arm64/ ./cmd/localpath || return
	printf '#!/bin/sh\nexec qemu-aarch64-static %q "$@"\n' "$PWD/dist/arm64/localpath" >dist/arm64/emulated && chmod +x dist/arm64/emulated
	GOARCH=arm64 go test -count=1 -vet=off -exec qemu-aarch64-static ./pkg/internal/storage/... &&
		LOCALPATH_BINARY=$PWD/dist/arm64/emulated LOCALPATH_POOL_FS=ext4 go_test ./sanity -ginkgo.skip '(ext4|xfs) .*ExpandVolume.* should work'
}

suite_guest() {
	mkdir -p dist && go -C tests test -c -vet=off -tags guest -o "$PWD/dist/guest.test" ./csi &&
		go test -c -vet=off -o dist/store.test ./pkg/internal/storage/store &&
		tests/guest/boot.sh '' "LOCALPATH_BINARY=$PWD/bin/localpath $PWD/dist/guest.test -test.v -test.run Guest
			cd /run; mkdir quota; truncate -s 1G disk; mkfs.xfs -q disk; mount -o loop,prjquota disk quota
			LOCALPATH_HAS_QUOTAS=1 TMPDIR=/run/quota $PWD/dist/store.test -test.v -test.run KeepsItsLimit"
}

# in_tracking_guest DISK COMMAND: runs a command under a kernel that has the tracker. On its PATH, track and store are those packages' tests.
in_tracking_guest() {
	local name
	for name in track store; do go test -c -vet=off -tags guest -o "dist/tracking/$name" "./pkg/internal/storage/$name" || return; done
	GUEST_KERNEL=6.12 tests/guest/boot.sh "$1" "$(export -p | grep -E ' (LOCALPATH_|GUEST_COUNTS)')
		PATH=$PWD/dist/tracking:\$PATH; $2"
}

suite_tracker() {
	prepare guest=6.12 && in_tracking_guest '' 'track -test.v -test.timeout 2h -test.run Guest
		cd /run; mkdir pools; truncate -s 1G disk; mkfs.ext4 -q disk; mount -o loop disk pools
		LOCALPATH_HAS_TRACKER=1 TMPDIR=/run/pools store -test.v -test.run Guest'
}

suite_trackerbench() {
	local disk status=0 command="track -test.v -test.timeout 2h -test.run - -test.benchtime 1x -test.bench '${BENCH:-.}'"
	prepare guest=6.12 fio postgres && disk=$(mktemp) && truncate -s 12G "$disk" || return
	in_tracking_guest "$disk" "$command" || status=1
	GUEST_COUNTS=1 in_tracking_guest "$disk" "$command" || status=1
	rm "$disk"
	return $status
}

# obstacle SUITE: prints why the suite cannot run here.
obstacle() {
	case $1 in
	unit | simulation | packaging) ;;
	windows | arm64 | guest | soak | tracker* | realnode) [[ $(uname -m) == x86_64 ]] || echo "needs an x86-64 machine" ;;&
	windows) [[ $EUID == 0 ]] || command -v wine x86_64-w64-mingw32-gcc | wc -l | grep -qx 2 || echo "needs Wine and MinGW, or root to install them" ;;
	*) [[ $EUID == 0 ]] || echo "needs root" ;;
	esac
}

# run_lane SUITE...
run_lane() {
	local suite start status=0
	for suite; do
		start=$SECONDS
		if "suite_$suite"; then echo "== $suite passed in $((SECONDS - start))s"; else echo "== $suite FAILED" && status=1; fi
	done
	return $status
}

suites=("$@") with_control=() with_kubelets=() others=() alone=() left_out=()
((${#suites[@]})) || suites=(control e2e moves unit simulation windows packaging csi instant soak tracker backups standby drains)
for suite in "${suites[@]}"; do
	declare -F "suite_$suite" >/dev/null || { echo "There is no suite $suite." >&2 && exit 2; }
	why=$(obstacle "$suite")
	if [[ -n $why ]]; then
		left_out+=("$suite (${why%%$'\n'*})")
	elif [[ $suite == standby && -n ${LOCALPATH_LONG:-} ]]; then
		alone+=("$suite")
	elif [[ $suite == @(control|losses|tracker|standby|realnode|shipping) ]]; then
		with_control+=("$suite")
	elif [[ $suite == @(e2e|upgrade|moves|demo|conformance|*bench|drains|unit|simulation) ]]; then
		with_kubelets+=("$suite")
	else
		others+=("$suite")
	fi
done

needs_image='e2e|upgrade|moves|demo|conformance|bench|losses|realnode|standby|drains'
if [[ "${with_kubelets[*]} ${with_control[*]} ${alone[*]}" =~ $needs_image ]]; then make -s image; else make -s build; fi

# The cluster suites mostly wait, so three lanes of about one length run side by side. A standby's long faults fill a fourth.
# control makes the race build first. unit and backups come late in their lanes, to find that build done.
status=0
exec 5>&1
exec 3< <(run_lane "${with_control[@]}" >&5 && echo passed)
exec 4< <(run_lane "${others[@]}" >&5 && echo passed)
exec 6< <(run_lane "${alone[@]}" >&5 && echo passed)
run_lane "${with_kubelets[@]}" || status=1
[[ $(cat <&3) == passed ]] || status=1
[[ $(cat <&4) == passed ]] || status=1
[[ $(cat <&6) == passed ]] || status=1

((${#left_out[@]} == 0)) || printf 'Left out: %s\n' "${left_out[@]}"
[[ -z ${CI:-} || ${#left_out[@]} == 0 ]] || { echo "Under CI nothing may be left out." && status=1; }
((status == 0)) || echo "Some tests failed: see above."
exit $status
