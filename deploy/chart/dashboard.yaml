# A Grafana dashboard. The chart turns it into JSON.
uid: fairhorn
title: Fairhorn
tags: [fairhorn]
schemaVersion: 39
refresh: 1m
time: {from: now-6h, to: now}
graphTooltip: 1

templating:
  list:
    - {name: source, label: Prometheus, type: datasource, query: prometheus}
    - &variable
      name: job
      label: Scheduler
      type: query
      datasource: &source {type: prometheus, uid: $source}
      query: label_values(fairhorn_leader, job)
      refresh: 2
      sort: 1
    - <<: *variable
      name: resource
      label: Resource
      query: label_values(yunikorn_queue_resource{job="$job", queue="root", state="max"}, resource)
    - <<: *variable
      name: queue
      label: Queues
      query: label_values(fairhorn_longest_wait_seconds{job="$job"}, queue)
      multi: true
      includeAll: true
      allValue: root[.].+
      current: {text: All, value: $__all}

panels:
  - &figure
    id: 1
    title: Leaders
    description: Nothing is scheduled unless this is 1.
    type: stat
    datasource: *source
    gridPos: {x: 0, "y": 0, w: 4, h: 4}
    options: {graphMode: none}
    fieldConfig:
      defaults:
        thresholds: {mode: absolute, steps: [{color: red, value: null}, {color: green, value: 1}]}
    targets:
      - {refId: A, instant: true, expr: 'sum(fairhorn_leader{job="$job"}) or vector(0)'}
  - <<: *figure
    id: 2
    title: Configuration
    description: A refused configuration leaves the last good one in force.
    gridPos: {x: 4, "y": 0, w: 4, h: 4}
    fieldConfig:
      defaults:
        mappings:
          - type: value
            options: {"0": {text: In force, color: green}, "1": {text: Refused, color: red}}
    targets:
      - refId: A
        instant: true
        expr: max(fairhorn_configuration_invalid{job="$job"} and fairhorn_leader == 1)
  - <<: *figure
    id: 3
    title: $resource allocated
    description: Of what the nodes have. Other schedulers' pods are not counted.
    gridPos: {x: 8, "y": 0, w: 6, h: 4}
    fieldConfig: {defaults: {unit: percentunit, color: &neutral {mode: fixed, fixedColor: text}}}
    targets:
      - refId: A
        instant: true
        expr: >-
          (max(yunikorn_queue_resource{job="$job", queue="root", resource="$resource", state="allocated"}) or vector(0))
          / max(yunikorn_queue_resource{job="$job", queue="root", resource="$resource", state="max"})
  - <<: *figure
    id: 4
    title: Waiting asks
    description: An ask is a pod or a gang's placeholder.
    gridPos: {x: 14, "y": 0, w: 5, h: 4}
    fieldConfig: {defaults: {color: *neutral}}
    targets:
      - {refId: A, instant: true, expr: 'sum(fairhorn_waiting_asks{job="$job"})'}
  - <<: *figure
    id: 5
    title: Longest wait
    description: The age of the oldest ask that waits.
    gridPos: {x: 19, "y": 0, w: 5, h: 4}
    fieldConfig: {defaults: {unit: s, color: *neutral}}
    targets:
      - {refId: A, instant: true, expr: 'max(fairhorn_longest_wait_seconds{job="$job", queue="root"})'}

  - &plot
    id: 6
    title: Use of each queue's maximum, $resource
    description: Only queues that have a maximum in this resource.
    type: timeseries
    datasource: *source
    gridPos: {x: 0, "y": 4, w: 12, h: 8}
    fieldConfig: &share {defaults: {unit: percentunit, min: 0}}
    targets:
      - refId: A
        legendFormat: "{{queue}}"
        expr: >-
          max by (queue) (yunikorn_queue_resource{job="$job", queue=~"$queue", resource="$resource", state="allocated"})
          / max by (queue) (yunikorn_queue_resource{job="$job", resource="$resource", state="max"} > 0)
  - <<: *plot
    id: 7
    title: Use of each queue's guarantee, $resource
    description: Above 100% a queue borrows, and its work may be preempted.
    gridPos: {x: 12, "y": 4, w: 12, h: 8}
    targets:
      - refId: A
        legendFormat: "{{queue}}"
        expr: >-
          max by (queue) (yunikorn_queue_resource{job="$job", queue=~"$queue", resource="$resource", state="allocated"})
          / max by (queue) (yunikorn_queue_resource{job="$job", resource="$resource", state="guaranteed"} > 0)
  - <<: *plot
    id: 8
    title: Each queue's share of the cluster, $resource
    description: A parent includes its children.
    gridPos: {x: 0, "y": 12, w: 12, h: 8}
    targets:
      - refId: A
        legendFormat: "{{queue}}"
        expr: >-
          max by (queue) (yunikorn_queue_resource{job="$job", queue=~"$queue", resource="$resource", state="allocated"})
          / scalar(max(yunikorn_queue_resource{job="$job", queue="root", resource="$resource", state="max"}))
  - <<: *plot
    id: 9
    title: Idle on reserved nodes, $resource
    description: As a share of the cluster. Work that declares a runtime can use it.
    gridPos: {x: 12, "y": 12, w: 12, h: 8}
    targets:
      - refId: A
        legendFormat: idle
        expr: >-
          max(fairhorn_idle_on_reserved_nodes{job="$job", resource="$resource"})
          / max(yunikorn_queue_resource{job="$job", queue="root", resource="$resource", state="max"})
  - <<: *plot
    id: 10
    title: Waiting asks by reason
    description: More nodes would help only those that wait for nodes or a reservation.
    gridPos: {x: 0, "y": 20, w: 12, h: 8}
    fieldConfig: {defaults: {min: 0, custom: {fillOpacity: 40, stacking: {mode: normal}}}}
    targets:
      - {refId: A, legendFormat: "{{reason}}", expr: 'sum by (reason) (fairhorn_waiting_asks{job="$job"})'}
  - <<: *plot
    id: 11
    title: Longest wait by queue
    description: Of the asks that still wait.
    gridPos: {x: 12, "y": 20, w: 12, h: 8}
    fieldConfig: &seconds {defaults: {unit: s, min: 0}}
    targets:
      - refId: A
        legendFormat: "{{queue}}"
        expr: max by (queue) (fairhorn_longest_wait_seconds{job="$job", queue=~"$queue"})
  - <<: *plot
    id: 12
    title: Wait until placed, 95th percentile
    description: Of the asks that were placed in the hour before.
    gridPos: {x: 0, "y": 28, w: 12, h: 8}
    fieldConfig: *seconds
    targets:
      - refId: A
        legendFormat: "{{queue}}"
        expr: >-
          histogram_quantile(0.95, sum by (le, queue) (rate(fairhorn_wait_seconds_bucket{job="$job", queue=~"$queue"}[1h])))
  - <<: *plot
    id: 13
    title: Placements and the scheduler's CPU
    description: The scheduler can use one core.
    gridPos: {x: 12, "y": 28, w: 12, h: 8}
    fieldConfig:
      defaults: {unit: ops, min: 0}
      overrides:
        - matcher: {id: byFrameRefID, options: B}
          properties: [{id: unit, value: percentunit}, {id: custom.axisPlacement, value: right}]
    targets:
      - refId: A
        legendFormat: placements
        expr: >-
          sum(rate(yunikorn_scheduler_container_allocation_attempt_total{job="$job", state="allocated"}[$__rate_interval]))
      - {refId: B, legendFormat: CPU, expr: 'max(rate(process_cpu_seconds_total{job="$job"}[$__rate_interval]))'}
