{{- define "fairhorn.rules.webhook" -}}
- apiGroups: [""]
  resources: [namespaces]
  verbs: [get, list, watch]
- apiGroups: [scheduling.k8s.io]
  resources: [priorityclasses]
  verbs: [get, list, watch]
{{- if .Values.scheduler.ownedNodes }}
- apiGroups: [""]
  resources: [nodes]
  verbs: [get, list, watch]
- apiGroups: [""]
  resources: [persistentvolumeclaims, persistentvolumes]
  verbs: [get]
{{- end }}
{{- end }}

{{/* What both webhooks have in common. Takes `name`, `namespace`, `path` and `authority`. */}}
{{- define "fairhorn.hook" -}}
admissionReviewVersions: [v1]
sideEffects: None
clientConfig:
  service: {name: {{ .name }}, namespace: {{ quote .namespace }}, path: {{ .path }}}
  {{- with .authority }}
  caBundle: {{ . }}
  {{- end }}
{{- end }}

{{- if .Values.webhook.enabled }}
{{- if .Values.scheduler.observe }}
{{- fail "webhook.enabled would send pods to a scheduler that only observes; turn off one of it and scheduler.observe" }}
{{- end }}
{{- $part := dict "root" $ "part" "webhook" }}
{{- $name := include "fairhorn.name" $part }}
{{- $configNamespace := include "fairhorn.configNamespace" . }}
{{- $issuer := .Values.webhook.certManagerIssuer }}
{{- $failurePolicy := .Values.webhook.failurePolicy | default (ternary "Fail" "Ignore" .Values.scheduler.trustUserAnnotation) }}

{{- $args := list "webhook" "--listen=:9089" "--tls-cert=/etc/fairhorn/tls.crt" "--tls-key=/etc/fairhorn/tls.key" (print "--config-namespace=" $configNamespace) }}
{{- range .Values.names }}{{ $args = append $args (print "--name=" .) }}{{ end }}
{{- with .Values.scheduler.ownedNodes }}{{ $args = append $args (print "--node-selector=" .) }}{{ end }}
{{- /* These two pass a job's identity on to its pods. */}}
{{- range $trusted, $makesPods := dict "training" .Values.training.enabled "scheduler" .Values.scheduler.placeholderPods }}
{{- if $makesPods }}{{ $args = append $args (print "--trusted-user=" (include "fairhorn.user" (dict "root" $ "part" $trusted))) }}{{ end }}
{{- end }}
{{ include "fairhorn.workload" (merge (dict "args" $args "ports" (dict "http" 9083 "https" 9089) "secret" $name) $part) }}
{{ include "fairhorn.grant" (merge (dict "namespace" "-" "rules" (include "fairhorn.rules.webhook" .)) $part) }}
{{ include "fairhorn.grant" (merge (dict "suffix" "-config" "namespace" $configNamespace "rules" (include "fairhorn.rules.config" .)) $part) }}
---
apiVersion: v1
kind: Service
{{ include "fairhorn.metadata" $part }}
spec:
  selector:
    {{- include "fairhorn.selector" $part | nindent 4 }}
  ports:
    - {name: https, port: 443, targetPort: https}
{{- $certificate := merge (dict "issuer" $issuer) $part }}
{{ include "fairhorn.certificate" $certificate }}
{{- $hook := dict "name" $name "namespace" .Release.Namespace "authority" $certificate.authority }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
{{ include "fairhorn.metadata" (merge (dict "namespace" "-") $part) }}
  {{- if $issuer }}
  annotations:
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ $name }}
  {{- end }}
webhooks:
  - name: pods.fairhorn.io
    {{- include "fairhorn.hook" (merge (dict "path" "/mutate") $hook) | nindent 4 }}
    failurePolicy: {{ $failurePolicy }}
    timeoutSeconds: 5
    {{- if eq $failurePolicy "Fail" }}
    # Or a webhook that is down could never be started again.
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: [kube-system, {{ quote .Release.Namespace }}]
    {{- end }}
    matchConditions:
      - name: not-a-pod-update-that-keeps-its-user
        expression: >-
          request.operation != 'UPDATE' || request.kind.kind != 'Pod' ||
          object.metadata.?annotations[?'yunikorn.apache.org/user.info'] !=
          oldObject.metadata.?annotations[?'yunikorn.apache.org/user.info']
    rules:
      {{- range $group, $resources := dict "" "pods, replicationcontrollers" "apps" "daemonsets, deployments, replicasets, statefulsets" "batch" "cronjobs, jobs" "kubeflow.org" "pytorchjobs, tfjobs" }}
      - {operations: [CREATE, UPDATE], apiGroups: [{{ quote $group }}], apiVersions: [v1], resources: [{{ $resources }}]}
      {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
{{ include "fairhorn.metadata" (merge (dict "namespace" "-") $part) }}
  {{- if $issuer }}
  annotations:
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ $name }}
  {{- end }}
webhooks:
  - name: queues.fairhorn.io
    {{- include "fairhorn.hook" (merge (dict "path" "/validate-conf") $hook) | nindent 4 }}
    # The scheduler refuses an invalid configuration too; this only says so sooner.
    failurePolicy: Ignore
    timeoutSeconds: 15
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: {{ quote $configNamespace }}
    matchConditions:
      - name: the-two-config-maps
        expression: request.name in ['yunikorn-defaults', 'yunikorn-configs']
    rules:
      - {operations: [CREATE, UPDATE], apiGroups: [""], apiVersions: [v1], resources: [configmaps]}
{{- end }}
