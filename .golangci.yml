version: "2"
run:
  build-tags: [guest]
linters:
  default: standard
  enable:
    - bodyclose
    - containedctx
    - copyloopvar
    - depguard
    - errchkjson
    - errorlint
    - forbidigo
    - forcetypeassert
    - funlen
    - gocognit
    - gocritic
    - misspell
    - nilerr
    - noctx
    - nolintlint
    - revive
    - testifylint
    - unconvert
    - unparam
    - usetesting
  settings:
    depguard:
      rules:
        # The storage core knows neither Kubernetes' API nor CSI, so it may import only these.
        storage:
          files: ["**/pkg/internal/storage/**"]
          list-mode: strict
          allow:
            - $gostd
            - github.com/agnivade/levenshtein
            - github.com/cilium/ebpf
            - github.com/google/uuid
            - github.com/localpath-csi/localpath/pkg/internal/storage
            - github.com/moby/sys/mountinfo
            - github.com/stretchr/testify
            - golang.org/x
            - go.yaml.in/yaml # a test reads the chart
            - k8s.io/apimachinery/pkg/api/resource # reads sizes such as 10Gi
            - k8s.io/mount-utils
        # The index is memory only.
        index:
          files: ["**/pkg/internal/storage/index/**"]
          deny:
            - {pkg: os, desc: see the comment of package store}
            - {pkg: github.com/localpath-csi/localpath/pkg/internal/storage/durable, desc: see the comment of package store}
        # Replicas and rollbacks know each other only through the store.
        replica-and-rollback:
          files: ["**/pkg/internal/storage/replica/**", "**/pkg/internal/storage/rollback/**"]
          deny:
            - {pkg: github.com/localpath-csi/localpath/pkg/internal/storage/replica, desc: see the comment of package store}
            - {pkg: github.com/localpath-csi/localpath/pkg/internal/storage/rollback, desc: see the comment of package store}
        # The store is the only door to the pools.
        inside-the-store:
          files: ["**/pkg/internal/**", "!**/pkg/internal/storage/**"]
          deny:
            - {pkg: github.com/localpath-csi/localpath/pkg/internal/storage/builder, desc: see the comment of package store}
            - {pkg: github.com/localpath-csi/localpath/pkg/internal/storage/index, desc: see the comment of package store}
            - {pkg: github.com/localpath-csi/localpath/pkg/internal/storage/keeper, desc: see the comment of package store}
            - {pkg: github.com/localpath-csi/localpath/pkg/internal/storage/pool, desc: see the comment of package store}
        # The three processes never import one another, and what they share imports none of them.
        not-command:
          files: ["**/pkg/internal/**", "!**/pkg/internal/command/**"]
          deny:
            - {pkg: github.com/localpath-csi/localpath/pkg/internal/command, desc: see docs/architecture.md}
        not-controller:
          files: ["**/pkg/internal/**", "!**/pkg/internal/controller/**"]
          deny:
            - {pkg: github.com/localpath-csi/localpath/pkg/internal/controller, desc: see docs/architecture.md}
        not-node:
          files: ["**/pkg/internal/**", "!**/pkg/internal/node/**", "!**/pkg/internal/storage/**"]
          deny:
            - {pkg: github.com/localpath-csi/localpath/pkg/internal/node, desc: see docs/architecture.md}
            - {pkg: github.com/localpath-csi/localpath/pkg/internal/storage/replica, desc: see docs/architecture.md}
            - {pkg: github.com/localpath-csi/localpath/pkg/internal/storage/rollback, desc: see docs/architecture.md}
            - {pkg: github.com/localpath-csi/localpath/pkg/internal/storage/store, desc: see docs/architecture.md}
    forbidigo:
      forbid:
        - {pattern: '^api\.Order$', msg: only controller/lifecycle gives orders}
    funlen: {lines: 70, statements: 45}
    gocognit: {min-complexity: 30}
    nolintlint: {require-explanation: true, require-specific: true}
    errcheck:
      # Closing what was only read cannot lose anything. Every write checks Sync.
      exclude-functions: [golang.org/x/sys/unix.Close, fmt.Fprintln, fmt.Fprintf]
  exclusions:
    presets: [std-error-handling]
    rules:
      - {path: '(controller/lifecycle/|node/agent/|_test\.go)', linters: [forbidigo]}
      # An end-to-end test tells one story, however long.
      - {path: _test\.go, linters: [funlen]}
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/localpath-csi]
issues:
  max-same-issues: 0
  max-issues-per-linter: 0
