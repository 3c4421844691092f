version: "2"
run:
  timeout: 15m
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
        core:
          files:
            - "**/pkg/internal/{store,mount,tree,disk,durable,subpath,volume}/*.go"
            - "**/pkg/internal/backend/**"
          list-mode: strict
          allow:
            - $gostd
            - github.com/agnivade/levenshtein
            - github.com/google/uuid
            - github.com/localpath-csi/localpath/pkg/internal/backend
            - github.com/localpath-csi/localpath/pkg/internal/disk
            - github.com/localpath-csi/localpath/pkg/internal/durable
            - github.com/localpath-csi/localpath/pkg/internal/mount
            - github.com/localpath-csi/localpath/pkg/internal/store
            - github.com/localpath-csi/localpath/pkg/internal/subpath
            - github.com/localpath-csi/localpath/pkg/internal/tree
            - github.com/localpath-csi/localpath/pkg/internal/volume
            - github.com/moby/sys/mountinfo
            - github.com/stretchr/testify
            - golang.org/x
            - k8s.io/apimachinery/pkg/api/resource # reads sizes such as 10Gi
            - k8s.io/mount-utils
        # Imports point down the list in docs/architecture.md.
        below-the-wiring:
          files:
            - "**/pkg/internal/{agent,registrar,driver,heal,podenv,kube,topology,config,metrics,health,socket}/*.go"
          deny:
            - {pkg: github.com/localpath-csi/localpath/pkg/internal/admin, desc: imports point down}
            - {pkg: github.com/localpath-csi/localpath/pkg/internal/controller, desc: imports point down}
            - {pkg: github.com/localpath-csi/localpath/pkg/internal/daemon, desc: imports point down}
            - {pkg: github.com/localpath-csi/localpath/pkg/internal/doctor, desc: imports point down}
        shared:
          files:
            - "**/pkg/internal/{kube,topology,config,metrics,health,socket}/*.go"
          deny:
            - {pkg: github.com/localpath-csi/localpath/pkg/internal/agent, desc: imports point down}
            - {pkg: github.com/localpath-csi/localpath/pkg/internal/driver, desc: imports point down}
            - {pkg: github.com/localpath-csi/localpath/pkg/internal/heal$, desc: imports point down}
            - {pkg: github.com/localpath-csi/localpath/pkg/internal/podenv, desc: imports point down}
            - {pkg: github.com/localpath-csi/localpath/pkg/internal/registrar, desc: imports point down}
    funlen: {lines: 70, statements: 45}
    gocognit: {min-complexity: 30}
    nolintlint: {require-explanation: true, require-specific: true}
    errcheck:
      # Closing what was only read cannot lose anything. Every write checks Sync.
      exclude-functions: [golang.org/x/sys/unix.Close, fmt.Fprintln, fmt.Fprintf]
  exclusions:
    presets: [std-error-handling]
    rules:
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
