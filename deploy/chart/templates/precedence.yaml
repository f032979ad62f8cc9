{{- /* What keeps Fairhorn running on a cluster that is full, and leading while the API server is busy. */}}
{{- if and .Values.createPriorityClass (not .Values.priorityClassName) }}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
{{ include "fairhorn.metadata" (dict "root" $ "part" "critical" "namespace" "-") }}
description: Fairhorn's own pods, without which the pods that name it are not scheduled.
# The highest that is not reserved for the system's classes.
value: 1000000000
{{- end }}

{{- if and .Values.createFlowSchema (not .Values.scheduler.observe) }}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
{{ include "fairhorn.metadata" (dict "root" $ "part" "leader-election" "namespace" "-") }}
spec:
  # Otherwise a renewal would queue with the same account's binds. This is kube-scheduler's level.
  priorityLevelConfiguration: {name: leader-election}
  matchingPrecedence: 200
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        {{- range $part, $runs := dict "scheduler" true "training" .Values.training.enabled }}
        {{- if $runs }}
        - kind: ServiceAccount
          serviceAccount:
            name: {{ include "fairhorn.name" (dict "root" $ "part" $part) }}
            namespace: {{ quote $.Release.Namespace }}
        {{- end }}
        {{- end }}
      resourceRules:
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          namespaces: [{{ quote .Release.Namespace }}]
          verbs: [create, get, update]
{{- end }}
