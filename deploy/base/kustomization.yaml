resources:
  - localpath.yaml
