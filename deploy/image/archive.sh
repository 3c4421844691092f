#!/bin/bash
# archive.sh ROOTFS NAME ENTRYPOINT_JSON OUT: packs a directory as an image archive, with no container engine.
set -euo pipefail
root=$1 name=$2 entrypoint=$3 out=$4

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
pack() { tar --sort=name --mtime=@0 --owner=0 --group=0 --numeric-owner "$@"; }
digest() { sha256sum <"$1" | cut -d' ' -f1; }

chmod 755 "$root"
pack -C "$root" -cf "$work/layer.tar" .
printf '{"architecture":"%s","os":"linux","config":{"Env":["PATH=/usr/bin:/bin"],"Entrypoint":%s},"rootfs":{"type":"layers","diff_ids":["sha256:%s"]}}' \
	"$(go env GOHOSTARCH)" "$entrypoint" "$(digest "$work/layer.tar")" >"$work/config"
config=$(digest "$work/config").json
mv "$work/config" "$work/$config"
printf '[{"Config":"%s","RepoTags":["%s"],"Layers":["layer.tar"]}]' "$config" "$name" >"$work/manifest.json"
pack -C "$work" -cf "$out" manifest.json "$config" layer.tar
