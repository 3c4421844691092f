# Apply this after deploy. It has never run on a real Windows node: see docs/windows.md.
resources:
  - daemonset.yaml
