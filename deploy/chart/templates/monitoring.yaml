{{- $part := dict "root" $ "part" "scheduler" }}
{{- $values := .Values.monitoring | default dict }}
{{- $job := include "fairhorn.name" $part }}
{{- $ours := printf "namespace=%q, job=%q" .Release.Namespace $job }}

{{- if $values.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "fairhorn.metadata" $part }}
    {{- with $values.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels:
      {{- include "fairhorn.selector" $part | nindent 6 }}
  endpoints:
    - {port: http, path: /metrics}
{{- end }}

{{- if $values.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "fairhorn.metadata" $part }}
    {{- with $values.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  groups:
    - name: fairhorn
      rules:
        - alert: FairhornHasNoLeader
          expr: absent(fairhorn_leader{ {{- $ours -}} } == 1)
          for: 2m
          labels: {severity: critical, namespace: {{ quote .Release.Namespace }}, job: {{ $job }}}
          annotations:
            summary: No replica of Fairhorn is scheduling, or none can be scraped.
            description: Its pods stay pending. See `kubectl -n {{ .Release.Namespace }} logs deploy/{{ $job }}`.
        - alert: FairhornConfigurationRefused
          # A replica that has lost the Lease keeps its last value, so it counts only while nobody leads.
          expr: >-
            max by (namespace, job) (
              fairhorn_configuration_invalid{ {{- $ours -}} } == 1
              unless (fairhorn_leader == 0 and on (namespace, job) fairhorn_leader == 1)
            )
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: Fairhorn refused its queue configuration, so the latest change is not in force.
            description: >-
              The cause is in `kubectl -n {{ include "fairhorn.configNamespace" . }} describe configmap yunikorn-configs`.
        - alert: FairhornHistoryFailing
          expr: max by (namespace, job) (fairhorn_history_failing{ {{- $ours -}} }) == 1
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: Fairhorn cannot write its history. Records wait in memory, and are dropped when that is full.
            description: The cause is in `kubectl -n {{ .Release.Namespace }} logs deploy/{{ $job }}`.
        - alert: FairhornLongWait
          # Only leaves have applications of their own; a parent would repeat its child's alert.
          expr: >-
            max by (namespace, job, queue) (fairhorn_longest_wait_seconds{ {{- $ours -}} })
            > {{ $values.longWaitSeconds | default 21600 | int }}
            and on (namespace, job, queue) yunikorn_queue_app{state=~"accepted|running|resuming"} > 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: {{ "A pod in queue {{ $labels.queue }} has waited {{ $value | humanizeDuration }}." }}
            description: The page lists what waits, and `kubectl fairhorn explain` gives the remedy.
        - alert: FairhornRoomHeldIdle
          expr: >-
            max by (namespace, job, resource) (fairhorn_idle_on_reserved_nodes{ {{- $ours }}, resource=~"vcore|.+/[gt]pu"})
            / max by (namespace, job, resource) (yunikorn_queue_resource{queue="root", state="max"})
            > {{ $values.idleShare | default 0.05 }}
            and on (namespace, job) fairhorn_waiting_asks{reason="reservation"} > 0
          for: 1h
          labels: {severity: warning}
          annotations:
            summary: >-
              {{ "{{ $value | humanizePercentage }} of the cluster's {{ $labels.resource }}" }} is idle on
              reserved nodes, while other work waits for reserved room.
            description: Work that declares `fairhorn/max-runtime` can use that room in the meantime.
{{- end }}

{{- if $values.dashboard }}
---
apiVersion: v1
kind: ConfigMap
{{ include "fairhorn.metadata" (merge (dict "suffix" "-dashboard") $part) }}
    grafana_dashboard: "1"
data:
  fairhorn.json: {{ .Files.Get "dashboard.yaml" | fromYaml | toJson | quote }}
{{- end }}
