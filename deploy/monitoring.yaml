# Generated from deploy/chart by make generate. Do not edit.
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: localpath-dashboard
  namespace: localpath-system
  labels: {grafana_dashboard: "1"}
data:
  localpath.json: "{\"panels\":[{\"datasource\":{\"type\":\"prometheus\",\"uid\":\"${source}\"},\"fieldConfig\":{\"defaults\":{\"noValue\":\"0\",\"thresholds\":{\"mode\":\"absolute\",\"steps\":[{\"color\":\"green\"},{\"color\":\"red\",\"value\":1}]}}},\"gridPos\":{\"h\":4,\"true\":0,\"w\":5,\"x\":0},\"id\":1,\"targets\":[{\"expr\":\"count(localpath_volume_node_down)\",\"instant\":true,\"refId\":\"A\"}],\"title\":\"Claims whose node is down\",\"type\":\"stat\"},{\"datasource\":{\"type\":\"prometheus\",\"uid\":\"${source}\"},\"fieldConfig\":{\"defaults\":{\"noValue\":\"0\",\"thresholds\":{\"mode\":\"absolute\",\"steps\":[{\"color\":\"green\"},{\"color\":\"red\",\"value\":1}]}}},\"gridPos\":{\"h\":4,\"true\":0,\"w\":5,\"x\":5},\"id\":2,\"targets\":[{\"expr\":\"count(localpath_volume_nearly_full or localpath_volume_over_size)\",\"instant\":true,\"refId\":\"A\"}],\"title\":\"Claims that are nearly full or over size\",\"type\":\"stat\"},{\"datasource\":{\"type\":\"prometheus\",\"uid\":\"${source}\"},\"fieldConfig\":{\"defaults\":{\"noValue\":\"0\",\"thresholds\":{\"mode\":\"absolute\",\"steps\":[{\"color\":\"green\"},{\"color\":\"red\",\"value\":1}]}}},\"gridPos\":{\"h\":4,\"true\":0,\"w\":5,\"x\":10},\"id\":3,\"targets\":[{\"expr\":\"count(localpath_backup_failing or localpath_backups_damaged)\",\"instant\":true,\"refId\":\"A\"}],\"title\":\"Claims with a failing or damaged backup\",\"type\":\"stat\"},{\"datasource\":{\"type\":\"prometheus\",\"uid\":\"${source}\"},\"fieldConfig\":{\"defaults\":{\"noValue\":\"0\",\"thresholds\":{\"mode\":\"absolute\",\"steps\":[{\"color\":\"green\"},{\"color\":\"red\",\"value\":1}]}}},\"gridPos\":{\"h\":4,\"true\":0,\"w\":5,\"x\":15},\"id\":4,\"targets\":[{\"expr\":\"sum(localpath_schedule_missed_claims)\",\"instant\":true,\"refId\":\"A\"}],\"title\":\"Claims that have missed a schedule\",\"type\":\"stat\"},{\"datasource\":{\"type\":\"prometheus\",\"uid\":\"${source}\"},\"fieldConfig\":{\"defaults\":{\"color\":{\"fixedColor\":\"text\",\"mode\":\"fixed\"},\"noValue\":\"0\"}},\"gridPos\":{\"h\":4,\"true\":0,\"w\":4,\"x\":20},\"id\":5,\"targets\":[{\"expr\":\"count(localpath_request_progress)\",\"instant\":true,\"refId\":\"A\"}],\"title\":\"Moves and rollbacks under way\",\"type\":\"stat\"},{\"datasource\":{\"type\":\"prometheus\",\"uid\":\"${source}\"},\"fieldConfig\":{\"defaults\":{\"unit\":\"s\"}},\"gridPos\":{\"h\":8,\"true\":4,\"w\":12,\"x\":0},\"id\":6,\"targets\":[{\"expr\":\"topk(15, time() - max by (claim_namespace, claim) (localpath_backup_last_success_timestamp_seconds))\",\"instant\":true,\"legendFormat\":\"{{claim_namespace}}/{{claim}}\",\"refId\":\"A\"}],\"title\":\"Oldest backups\",\"type\":\"bargauge\"},{\"datasource\":{\"type\":\"prometheus\",\"uid\":\"${source}\"},\"fieldConfig\":{\"defaults\":{\"unit\":\"s\"}},\"gridPos\":{\"h\":8,\"true\":4,\"w\":12,\"x\":12},\"id\":7,\"targets\":[{\"expr\":\"max by (schedule) (localpath_schedule_next_run_timestamp_seconds) - time()\",\"instant\":true,\"legendFormat\":\"{{schedule}}\",\"refId\":\"A\"}],\"title\":\"Time to the next run\",\"type\":\"bargauge\"},{\"datasource\":{\"type\":\"prometheus\",\"uid\":\"${source}\"},\"fieldConfig\":{\"defaults\":{\"unit\":\"bytes\"}},\"gridPos\":{\"h\":8,\"true\":12,\"w\":12,\"x\":0},\"id\":8,\"targets\":[{\"expr\":\"bottomk(15, localpath_pool_free_bytes)\",\"legendFormat\":\"{{node}} {{pool}}\",\"refId\":\"A\"}],\"title\":\"Pools with the least free room\",\"type\":\"timeseries\"},{\"datasource\":{\"type\":\"prometheus\",\"uid\":\"${source}\"},\"fieldConfig\":{\"defaults\":{\"unit\":\"bytes\"}},\"gridPos\":{\"h\":8,\"true\":12,\"w\":12,\"x\":12},\"id\":9,\"targets\":[{\"expr\":\"sum(localpath_pool_size_bytes)\",\"legendFormat\":\"size\",\"refId\":\"A\"},{\"expr\":\"sum(localpath_pool_promised_bytes)\",\"legendFormat\":\"promised\",\"refId\":\"B\"},{\"expr\":\"sum(localpath_pool_reservable_bytes)\",\"legendFormat\":\"can still be promised\",\"refId\":\"C\"}],\"title\":\"Room in all pools\",\"type\":\"timeseries\"},{\"datasource\":{\"type\":\"prometheus\",\"uid\":\"${source}\"},\"fieldConfig\":{\"defaults\":{\"unit\":\"bytes\"}},\"gridPos\":{\"h\":8,\"true\":20,\"w\":12,\"x\":0},\"id\":10,\"targets\":[{\"expr\":\"topk(15, localpath_volume_disk_bytes)\",\"legendFormat\":\"{{claim_namespace}}/{{claim}}\",\"refId\":\"A\"}],\"title\":\"Volumes that take the most disk\",\"type\":\"timeseries\"},{\"datasource\":{\"type\":\"prometheus\",\"uid\":\"${source}\"},\"fieldConfig\":{\"defaults\":{\"unit\":\"ops\"}},\"gridPos\":{\"h\":8,\"true\":20,\"w\":12,\"x\":12},\"id\":11,\"targets\":[{\"expr\":\"sum by (operation, code) (rate(localpath_operation_duration_seconds_count[5m]))\",\"legendFormat\":\"{{operation}} {{code}}\",\"refId\":\"A\"}],\"title\":\"Operations\",\"type\":\"timeseries\"},{\"datasource\":{\"type\":\"prometheus\",\"uid\":\"${source}\"},\"fieldConfig\":{\"defaults\":{\"unit\":\"s\"}},\"gridPos\":{\"h\":8,\"true\":28,\"w\":18,\"x\":0},\"id\":12,\"targets\":[{\"expr\":\"topk(15, localpath_standby_lag_seconds)\",\"legendFormat\":\"{{claim_namespace}}/{{claim}}\",\"refId\":\"A\"}],\"title\":\"Standbys that are furthest behind\",\"type\":\"timeseries\"},{\"datasource\":{\"type\":\"prometheus\",\"uid\":\"${source}\"},\"gridPos\":{\"h\":8,\"true\":28,\"w\":6,\"x\":18},\"id\":13,\"targets\":[{\"expr\":\"count(localpath_standby_missing) or vector(0)\",\"instant\":true,\"refId\":\"A\"}],\"title\":\"Claims that lack their standby\",\"type\":\"stat\"}],\"refresh\":\"1m\",\"schemaVersion\":39,\"templating\":{\"list\":[{\"label\":\"Prometheus\",\"name\":\"source\",\"query\":\"prometheus\",\"type\":\"datasource\"}]},\"time\":{\"from\":\"now-24h\",\"to\":\"now\"},\"title\":\"localpath\",\"uid\":\"localpath\"}"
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
        - alert: LocalPathNodeDown
          expr: localpath_volume_node_down == 1
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: 'Claim {{ $labels.claim_namespace }}/{{ $labels.claim }} cannot be used, since its node {{ $labels.volume_node }} is down.'
            description: 'Bring the node back. If it will not return, localpath doctor node/{{ $labels.volume_node }} says how to go on, and what that loses.'
        - alert: LocalPathStandbyBehind
          expr: localpath_standby_lag_seconds > 120
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: 'The standby of claim {{ $labels.claim_namespace }}/{{ $labels.claim }} is more than two minutes behind.'
            description: &standby 'Do what this says: localpath doctor -n {{ $labels.claim_namespace }} pvc/{{ $labels.claim }}'
        - alert: LocalPathStandbyMissing
          expr: localpath_standby_missing == 1
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: 'Claim {{ $labels.claim_namespace }}/{{ $labels.claim }} has no standby that could take over.'
            description: *standby
        - alert: LocalPathPoolOffline
          expr: localpath_pool_online == 0 and localpath_pool_held == 1
          for: 2m
          labels: {severity: critical}
          annotations:
            summary: 'Pool {{ $labels.pool }} on {{ $labels.node }} has held volumes, and its disk is missing.'
            description: 'Mount the disk again. For more: localpath doctor node/{{ $labels.node }}'
        - alert: LocalPathDataMissing
          expr: localpath_volume_data_missing == 1 or localpath_volume_record_damaged == 1
          labels: {severity: critical}
          annotations:
            summary: 'The volume of claim {{ $labels.claim_namespace }}/{{ $labels.claim }} cannot be served.'
            description: 'Do what this says: localpath doctor -n {{ $labels.claim_namespace }} pvc/{{ $labels.claim }}'
        - alert: LocalPathWriteMissed
          expr: max without (pool) (localpath_pool_write_missed) == 1
          labels: {severity: critical}
          annotations:
            summary: 'The write tracker on {{ $labels.node }} has missed a write, so earlier copies made there may be wrong.'
            description: 'Take new snapshots and backups of its volumes, which now use the scan. For more: localpath doctor node/{{ $labels.node }}'
        - alert: LocalPathPoolFull
          expr: localpath_pool_free_bytes == 0 and localpath_pool_online == 1
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: 'Pool {{ $labels.pool }} on {{ $labels.node }} is into its reserve, or read-only.'
            description: 'Free room, or move a claim away with localpath move. To see what fills it: localpath ls --node {{ $labels.node }} --sort-by used'
        - alert: LocalPathVolumeNearlyFull
          expr: localpath_volume_nearly_full == 1
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: 'Claim {{ $labels.claim_namespace }}/{{ $labels.claim }} holds more than nine tenths of its size.'
            description: &grow 'Raise spec.resources.requests.storage with: kubectl -n {{ $labels.claim_namespace }} edit pvc {{ $labels.claim }}'
        - alert: LocalPathVolumeOverSize
          expr: localpath_volume_over_size == 1
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: 'Claim {{ $labels.claim_namespace }}/{{ $labels.claim }} holds more than its size, which is not enforced.'
            description: *grow
        - alert: LocalPathBackupOld
          expr: time() - max by (claim_namespace, claim) (localpath_backup_last_success_timestamp_seconds) > 26 * 3600
          for: 1h
          labels: {severity: warning}
          annotations:
            summary: 'Claim {{ $labels.claim_namespace }}/{{ $labels.claim }} has no backup from the last 26 hours.'
            description: 'See that a schedule covers it. To take one now: localpath backup -n {{ $labels.claim_namespace }} pod/NAME'
        - alert: LocalPathBackupFailing
          expr: localpath_backup_failing == 1
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: 'The latest backup of claim {{ $labels.claim_namespace }}/{{ $labels.claim }} has failed, or does not reach its store.'
            description: 'Do what this says: localpath doctor -n {{ $labels.claim_namespace }}'
        - alert: LocalPathBackupDamaged
          expr: localpath_backups_damaged > 0
          labels: {severity: critical}
          annotations:
            summary: 'A backup of claim {{ $labels.claim_namespace }}/{{ $labels.claim }} could not be read whole.'
            description: 'Take a new backup, which mends the repository. Then check the damaged one again, or delete it: localpath backups -n {{ $labels.claim_namespace }}'
        # The second part is for a run whose time passes while no controller is at work.
        - alert: LocalPathScheduleMissed
          expr: >-
            max by (schedule) (localpath_schedule_ready) == 0 or
            (max by (schedule) (last_over_time(localpath_schedule_next_run_timestamp_seconds[7d])) < time() unless on () localpath_controller_leading)
          for: 20m
          labels: {severity: warning}
          annotations:
            summary: 'Schedule {{ $labels.schedule }} has missed a run or a check, or cannot be used.'
            description: 'Do what localpath doctor says. A missed run is made up once the controller and the node are back.'
        - alert: LocalPathRequestStuck
          expr: changes(localpath_request_progress[10m]) == 0 and localpath_request_progress
          for: 20m
          labels: {severity: warning}
          annotations:
            summary: '{{ $labels.kind }} {{ $labels.name }} has not come further in 20 minutes or more.'
            description: 'Mend what it waits for, or delete it to cancel it: kubectl get {{ $labels.kind }} {{ $labels.name }}'
        - alert: LocalPathOperationsFailing
          expr: sum by (node, operation) (rate(localpath_operation_duration_seconds_count{code=~"Internal|Failed"}[10m])) > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: '{{ $labels.operation }} keeps failing on {{ $labels.node }}.'
            description: "The log of that node's driver has the cause. Also run: localpath doctor node/{{ $labels.node }}"
        - alert: LocalPathDown
          expr: up{service="localpath-metrics"} == 0
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: 'Pod {{ $labels.pod }} does not answer. Running pods keep their volumes.'
            description: 'See why with: kubectl -n {{ $labels.namespace }} describe pod {{ $labels.pod }}'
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
