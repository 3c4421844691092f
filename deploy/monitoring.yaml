# Generated from deploy/chart by make generate. Do not edit.
---
apiVersion: v1
kind: Service
metadata:
  name: localpath-metrics
  namespace: localpath-system
  labels:
    app.kubernetes.io/name: localpath
    app.kubernetes.io/component: metrics
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: localpath}
  ports:
    - {name: http, port: 9808, targetPort: http}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: localpath
  namespace: localpath-system
  labels:
    app.kubernetes.io/name: localpath
spec:
  groups:
    - name: localpath
      rules:
        - alert: LocalPathPoolOffline
          expr: localpath_pool_online == 0 and localpath_pool_held == 1
          for: 2m
          labels: {severity: critical}
          annotations: {summary: 'Pool {{ $labels.pool }} on {{ $labels.node }} has held volumes, and its disk is missing.'}
        - alert: LocalPathDataMissing
          expr: localpath_volume_data_missing == 1 or localpath_volume_record_damaged == 1
          labels: {severity: critical}
          annotations: {summary: 'The volume of claim {{ $labels.claim_namespace }}/{{ $labels.claim }} cannot be served.'}
        - alert: LocalPathPoolFull
          expr: localpath_pool_free_bytes == 0 and localpath_pool_online == 1
          for: 5m
          labels: {severity: critical}
          annotations: {summary: 'Pool {{ $labels.pool }} on {{ $labels.node }} is into its reserve, or read-only.'}
        - alert: LocalPathVolumeOverSize
          expr: localpath_volume_over_size == 1
          for: 15m
          labels: {severity: warning}
          annotations: {summary: 'Claim {{ $labels.claim_namespace }}/{{ $labels.claim }} holds more than its size, which is not enforced.'}
        - alert: LocalPathBackupOld
          expr: time() - max by (claim_namespace, claim) (localpath_backup_last_success_timestamp_seconds) > 26 * 3600
          for: 1h
          labels: {severity: warning}
          annotations: {summary: 'Claim {{ $labels.claim_namespace }}/{{ $labels.claim }} has no backup from the last 26 hours.'}
        - alert: LocalPathOperationsFailing
          expr: sum by (node, operation) (rate(localpath_operation_duration_seconds_count{code=~"Internal|Failed"}[10m])) > 0
          for: 15m
          labels: {severity: warning}
          annotations: {summary: '{{ $labels.operation }} keeps failing on {{ $labels.node }}.'}
        - alert: LocalPathDown
          expr: up{service="localpath-metrics"} == 0
          for: 10m
          labels: {severity: warning}
          annotations: {summary: 'Pod {{ $labels.pod }} does not answer. Running pods keep their volumes.'}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: localpath
  namespace: localpath-system
  labels:
    app.kubernetes.io/name: localpath
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: localpath
      app.kubernetes.io/component: metrics
  endpoints:
    - port: http
      relabelings:
        - {sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: node}
