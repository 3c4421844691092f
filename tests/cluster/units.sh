# A unit (cp, fwd, n1, ...) is a PID namespace with a directory under $STATE. A service is a program that its PID 1 keeps running.

say() { echo "cluster: $*" >&2; }
die() { say "$*" && exit 1; }

# await SECONDS WHAT CMD...
await() {
	local end=$((SECONDS + $1)) what=$2
	shift 2
	until "$@" >/dev/null 2>&1; do
		((SECONDS < end)) || die "gave up waiting for $what"
		sleep 0.2
	done
}

started_at() {
	local stat
	{ stat=$(<"/proc/$1/stat"); } 2>/dev/null || return 1
	read -ra stat <<<"${stat##*) }"
	[[ ${stat[0]} != Z ]] && echo "${stat[19]}"
}

# The pid file also holds the start time, so that a recycled pid is never taken for ours.
unit_pid() {
	local pid born
	{ read -r pid born <"$STATE/$1/pid"; } 2>/dev/null && [[ $(started_at "$pid") == "$born" ]] && echo "$pid"
}
unit_gone() { ! unit_pid "$1"; }

# start_unit NAME FUNCTION UNSHARE_FLAG...
start_unit() {
	local name=$1 function=$2 cgroup
	shift 2
	cgroup=$(<"$STATE/cgroup")/$name
	mkdir -p "$STATE/$name" "$cgroup"
	(
		echo "$BASHPID" >"$cgroup/cgroup.procs"
		cd /
		exec env -i PATH=$SYS_PATH CLUSTER_STATE="$STATE" CLUSTER_QPS="${CLUSTER_QPS:-}" \
			setsid -f unshare --pid --fork --kill-child "$@" bash "$SELF" _init "$function" "$name"
	) </dev/null >>"$STATE/$name/init.log" 2>&1
	await 30 "$name to start" unit_pid "$name"
}

unit_init() {
	local stat
	[[ $$ == 1 ]] || die "_init is internal"
	# /proc is still the machine's, so this is the pid as seen from outside.
	read -ra stat </proc/self/stat
	echo "${stat[0]} ${stat[21]}" >"$STATE/$2/pid"
	"$1" "$2"
}

kill_unit() {
	local pid
	if pid=$(unit_pid "$1"); then kill -KILL "$pid" || true; fi
	await 60 "$1 to end" unit_gone "$1"
}

# keep DIR NAME CMD...: runs CMD whenever DIR/NAME.on exists.
keep() {
	while :; do
		if [[ -e $1/$2.on ]]; then
			"${@:3}" >>"$1/$2.log" 2>&1 &
			echo $! >"$1/$2.pid"
			wait $! || true
			rm -f "$1/$2.pid"
		fi
		sleep 0.2
	done
}

start_service() { touch "$STATE/$1/$2.on"; }

stop_service() {
	rm -f "$STATE/$1/$2.on"
	[[ ! -e $STATE/$1/$2.pid ]] || nsenter -t "$(unit_pid "$1")" -p bash -c 'kill -KILL "$0"' "$(<"$STATE/$1/$2.pid")"
	await 30 "$2 to stop" test ! -e "$STATE/$1/$2.pid"
}

in_net() {
	local pid
	pid=$(unit_pid "$1") || die "$1 is not running"
	nsenter -t "$pid" -n "${@:2}"
}
