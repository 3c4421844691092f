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
