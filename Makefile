SHELL := bash
.SHELLFLAGS := -euo pipefail -c
export CGO_ENABLED := 0
# The compiler and the linters then spend far less time collecting garbage.
export GOGC ?= 400

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null)
IMAGE ?= $(shell awk '$$1 == "image:" { print $$2; exit }' deploy/base/localpath.yaml)
LDFLAGS := -s -w -X github.com/localpath-csi/localpath/pkg/cli.version=$(VERSION)

.PHONY: help build image demo quick test lint lint-conformance generate check-generated conformance soak bench release clean

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "%-17s %s\n", $$1, $$2 }' Makefile

build: ## Write bin/localpath
	go build -ldflags '$(LDFLAGS)' -o bin/localpath ./cmd/localpath

image: build ## Write dist/localpath.tar, with no container engine; IMAGE names it
	rm -rf dist/rootfs
	eval "$$(tests/setup.sh image restic)"; deploy/image/rootfs.sh fill dist/rootfs "$$LOCALPATH_CACHE/restic"
	install bin/localpath dist/rootfs/usr/bin/
	deploy/image/archive.sh dist/rootfs '$(IMAGE)' '["localpath"]' dist/localpath.tar
	@rm -rf dist/rootfs

demo: image ## On a throwaway cluster, move a running PostgreSQL, and then cut its node's power; KEEP=1 leaves it up
	@tests/demo.sh

quick: ## Run the fast unit tests, for the inner loop
	go test -short ./...

test: ## Run every test that this user can, but for the long ones of make soak
	@tests/run.sh

# The linter finds cached results by content but stores their paths, so checkouts cannot share a cache:
# it would look for nolint comments in the other checkout, which may be gone.
lint lint-conformance: export GOLANGCI_LINT_CACHE := $(CURDIR)/dist/lint$(CURDIR)
# All Windows-only code is vetted. The rest is only type-checked for Windows, which spares compiling Kubernetes once more.
lint: ## Run golangci-lint and go vet
	go vet ./...
	GOOS=windows go vet ./pkg/internal/storage/... ./pkg/internal/node/socket
	eval "$$(tests/setup.sh typecheck)"; GOOS=windows GOGC=100 typecheck ./...
	eval "$$(tests/setup.sh golangci-lint)"; golangci-lint run; cd tests; golangci-lint run; \
	cd conformance/suite; golangci-lint run --fast-only

# Checking types means compiling much of Kubernetes, so make lint gives this module only the linters that need none.
lint-conformance: ## Run go vet and every linter on the entry point of Kubernetes' suite
	go -C tests/conformance/suite vet ./...
	eval "$$(tests/setup.sh golangci-lint)"; cd tests/conformance/suite; golangci-lint run

generate: ## Write the deep copies, the CRDs, the plain manifests, the reference and the BPF object
	deploy/generate.sh

check-generated: ## Fail if a generated file is out of date
	@sums() { find deploy docs pkg/api pkg/internal/storage/track/bpf -type f -exec sha256sum {} + | sort -k2; }; before=$$(sums); deploy/generate.sh; \
	diff <(echo "$$before") <(sums) || { echo "These files were out of date: commit them as they are now." >&2; exit 1; }
	go mod tidy -diff
	go -C tests mod tidy -diff
	go -C tests/conformance/suite mod tidy -diff

release: ## Write the archives, the chart and install.yaml to dist/release; IMAGE is the image that they name
	VERSION='$(VERSION)' IMAGE='$(IMAGE)' LDFLAGS='$(LDFLAGS)' deploy/release.sh

conformance: ## Run Kubernetes' External Storage suite on every shipped class; CLASS picks one, and FOCUS tests by name
	@LOCALPATH_CLASS="$${CLASS:-}" LOCALPATH_FOCUS="$${FOCUS:-}" tests/run.sh conformance

soak: ## Run the long tests. Kill the driver, also in pauses, rollbacks, moves and backups, cut the power of a guest and of nodes, and snapshot databases under load; SEED replays a run
	LOCALPATH_KILLS=500 LOCALPATH_POWER_CUTS=20 LOCALPATH_FILES=1000000 LOCALPATH_SEED=$(or $(SEED),$$RANDOM) \
	LOCALPATH_SNAPSHOTS=20 LOCALPATH_ROLLBACKS=60 LOCALPATH_MOVES=100 LOCALPATH_BACKUPS=60 LOCALPATH_TREES=9 \
	LOCALPATH_HISTORIES=20000 LOCALPATH_NODE_CUTS=6 LOCALPATH_TRACKED_COPIES=70 LOCALPATH_FAULTS=100 LOCALPATH_REPLACEMENTS=9 LOCALPATH_LONG=1 \
	tests/run.sh instant control simulation moves losses backups soak guest tracker e2e upgrade demo realnode standby drains shipping arm64

bench: ## Measure speed and memory against their targets; BENCH picks benchmarks by name
	@tests/run.sh bench trackerbench

clean: ## Remove what was built
	rm -rf bin dist
