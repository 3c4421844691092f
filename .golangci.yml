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
        # The storage core knows neither Kubernetes' API nor CSI.
        core:
          files:
            - "**/pkg/internal/{store,mount,tree,disk,durable,subpath,volume}/*.go"
            - "**/pkg/internal/backend/**"
          deny:
            - {pkg: k8s.io/api/, desc: the storage core is free of Kubernetes}
            - {pkg: k8s.io/client-go, desc: the storage core is free of Kubernetes}
            - {pkg: sigs.k8s.io, desc: the storage core is free of Kubernetes}
            - {pkg: github.com/localpath-csi/localpath/pkg/api, desc: the storage core is free of Kubernetes}
            - {pkg: github.com/localpath-csi/localpath/pkg/internal/kube, desc: the storage core is free of Kubernetes}
            - {pkg: github.com/container-storage-interface, desc: the storage core is free of CSI}
            - {pkg: google.golang.org/grpc, desc: the storage core is free of CSI}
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
