# Kubernetes 1.30 and later. For 1.27 to 1.29, apply base, which lacks the admission policy.
resources:
  - base
  - policy.yaml
