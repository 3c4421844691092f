#!/bin/bash
# Called by make release. PLATFORMS narrows the archives.
set -euo pipefail
cd "$(dirname "$0")/.."
eval "$(tests/setup.sh helm)"
out=${OUT:-dist/release}
rm -rf "$out" && mkdir -p "$out/work"

for platform in ${PLATFORMS:-linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64}; do
	os=${platform%/*} arch=${platform#*/}
	suffix=$(GOOS=$os go env GOEXE)
	GOOS=$os GOARCH=$arch go build -ldflags "$LDFLAGS" -o "$out/work/localpath$suffix" ./cmd/localpath
	ln -f "$out/work/localpath$suffix" "$out/work/kubectl-localpath$suffix"
	tar -C "$out/work" --owner=0 --group=0 -czf "$out/localpath-$VERSION-$os-$arch.tar.gz" "localpath$suffix" "kubectl-localpath$suffix"
done

cp -r deploy/chart "$out/work/"
sed -i "0,/repository: .*/s||repository: ${IMAGE%:*}|" "$out/work/chart/values.yaml"
helm package "$out/work/chart" --app-version "${IMAGE##*:}" --destination "$out" >/dev/null
helm template localpath "$out"/localpath-*.tgz --kube-version 1.30.0 >"$out/install.yaml"
rm -rf "$out/work"
(cd "$out" && sha256sum -- * >SHA256SUMS && ls)
