# Grafana's JSON model, written as YAML. The chart converts it.
title: localpath
uid: localpath
schemaVersion: 39
refresh: 1m
time: {from: now-24h, to: now}
templating:
  list:
    - {name: source, label: Prometheus, type: datasource, query: prometheus}
panels:
  - id: 1
    title: Claims whose node is down
    type: stat
    gridPos: {x: 0, y: 0, w: 5, h: 4}
    datasource: &source {type: prometheus, uid: "${source}"}
    fieldConfig:
      defaults: &problems {noValue: "0", thresholds: {mode: absolute, steps: [{color: green}, {color: red, value: 1}]}}
    targets:
      - {refId: A, expr: 'count(localpath_volume_node_down)', instant: true}
  - id: 2
    title: Claims that are nearly full or over size
    type: stat
    gridPos: {x: 5, y: 0, w: 5, h: 4}
    datasource: *source
    fieldConfig:
      defaults: *problems
    targets:
      - {refId: A, expr: 'count(localpath_volume_nearly_full or localpath_volume_over_size)', instant: true}
  - id: 3
    title: Claims with a failing or damaged backup
    type: stat
    gridPos: {x: 10, y: 0, w: 5, h: 4}
    datasource: *source
    fieldConfig:
      defaults: *problems
    targets:
      - {refId: A, expr: 'count(localpath_backup_failing or localpath_backups_damaged)', instant: true}
  - id: 4
    title: Claims that have missed a schedule
    type: stat
    gridPos: {x: 15, y: 0, w: 5, h: 4}
    datasource: *source
    fieldConfig:
      defaults: *problems
    targets:
      - {refId: A, expr: 'sum(localpath_schedule_missed_claims)', instant: true}
  - id: 5
    title: Moves and rollbacks under way
    type: stat
    gridPos: {x: 20, y: 0, w: 4, h: 4}
    datasource: *source
    fieldConfig:
      defaults: {noValue: "0", color: {mode: fixed, fixedColor: text}}
    targets:
      - {refId: A, expr: 'count(localpath_request_progress)', instant: true}
  - id: 6
    title: Oldest backups
    type: bargauge
    gridPos: {x: 0, y: 4, w: 12, h: 8}
    datasource: *source
    fieldConfig:
      defaults: {unit: s}
    targets:
      - {refId: A, expr: 'topk(15, time() - max by (claim_namespace, claim) (localpath_backup_last_success_timestamp_seconds))', legendFormat: '{{claim_namespace}}/{{claim}}', instant: true}
  - id: 7
    title: Time to the next run
    type: bargauge
    gridPos: {x: 12, y: 4, w: 12, h: 8}
    datasource: *source
    fieldConfig:
      defaults: {unit: s}
    targets:
      - {refId: A, expr: 'max by (schedule) (localpath_schedule_next_run_timestamp_seconds) - time()', legendFormat: '{{schedule}}', instant: true}
  - id: 8
    title: Pools with the least free room
    type: timeseries
    gridPos: {x: 0, y: 12, w: 12, h: 8}
    datasource: *source
    fieldConfig:
      defaults: {unit: bytes}
    targets:
      - {refId: A, expr: 'bottomk(15, localpath_pool_free_bytes)', legendFormat: '{{node}} {{pool}}'}
  - id: 9
    title: Room in all pools
    type: timeseries
    gridPos: {x: 12, y: 12, w: 12, h: 8}
    datasource: *source
    fieldConfig:
      defaults: {unit: bytes}
    targets:
      - {refId: A, expr: 'sum(localpath_pool_size_bytes)', legendFormat: 'size'}
      - {refId: B, expr: 'sum(localpath_pool_promised_bytes)', legendFormat: 'promised'}
      - {refId: C, expr: 'sum(localpath_pool_reservable_bytes)', legendFormat: 'can still be promised'}
  - id: 10
    title: Volumes that take the most disk
    type: timeseries
    gridPos: {x: 0, y: 20, w: 12, h: 8}
    datasource: *source
    fieldConfig:
      defaults: {unit: bytes}
    targets:
      - {refId: A, expr: 'topk(15, localpath_volume_disk_bytes)', legendFormat: '{{claim_namespace}}/{{claim}}'}
  - id: 11
    title: Operations
    type: timeseries
    gridPos: {x: 12, y: 20, w: 12, h: 8}
    datasource: *source
    fieldConfig:
      defaults: {unit: ops}
    targets:
      - {refId: A, expr: 'sum by (operation, code) (rate(localpath_operation_duration_seconds_count[5m]))', legendFormat: '{{operation}} {{code}}'}
  - id: 12
    title: Standbys that are furthest behind
    type: timeseries
    gridPos: {x: 0, y: 28, w: 18, h: 8}
    datasource: *source
    fieldConfig:
      defaults: {unit: s}
    targets:
      - {refId: A, expr: 'topk(15, localpath_standby_lag_seconds)', legendFormat: '{{claim_namespace}}/{{claim}}'}
  - id: 13
    title: Claims that lack their standby
    type: stat
    gridPos: {x: 18, y: 28, w: 6, h: 8}
    datasource: *source
    targets:
      - {refId: A, expr: 'count(localpath_standby_missing) or vector(0)', instant: true}
