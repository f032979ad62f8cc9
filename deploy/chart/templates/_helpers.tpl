{{/* A template that takes a `part` is given (dict "root" $ "part" "scheduler"), or training, or webhook. */}}

{{- define "fairhorn.name" -}}
{{- $release := .root.Release.Name -}}
{{- $base := ternary $release (printf "%s-fairhorn" $release) (contains "fairhorn" $release) -}}
{{- printf "%s-%s" ($base | trunc 48 | trimSuffix "-") .part -}}
{{- end }}

{{- define "fairhorn.configNamespace" -}}
{{- .Values.configNamespace | default .Release.Namespace -}}
{{- end }}

{{- define "fairhorn.podGroupApi" -}}
{{- get (dict "scheduler-plugins" "scheduling.x-k8s.io" "volcano" "scheduling.volcano.sh" "kubernetes" "scheduling.k8s.io") . -}}
{{- end }}

{{- define "fairhorn.user" -}}
system:serviceaccount:{{ .root.Release.Namespace }}:{{ include "fairhorn.name" . }}
{{- end }}

{{- define "fairhorn.selector" -}}
app.kubernetes.io/name: fairhorn
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
app.kubernetes.io/component: {{ .part }}
{{- end }}

{{/* Also takes a `suffix` for the name, and a `namespace`, which is "-" for none. */}}
{{- define "fairhorn.metadata" -}}
metadata:
  name: {{ include "fairhorn.name" . }}{{ .suffix | default "" }}
  {{- if ne (.namespace | default "") "-" }}
  namespace: {{ .namespace | default .root.Release.Namespace | quote }}
  {{- end }}
  labels:
    {{- include "fairhorn.selector" . | nindent 4 }}
    app.kubernetes.io/version: {{ .root.Chart.AppVersion | quote }}
    app.kubernetes.io/managed-by: {{ .root.Release.Service }}
{{- end }}

{{/* Grants `rules`, which is YAML text, to the part's service account: in `namespace`, or everywhere. */}}
{{- define "fairhorn.grant" -}}
{{- $kind := ternary "ClusterRole" "Role" (eq (.namespace | default "") "-") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
{{ include "fairhorn.metadata" . }}
rules:
  {{- .rules | trim | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
{{ include "fairhorn.metadata" . }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ include "fairhorn.name" . }}{{ .suffix | default "" }}
subjects:
  - kind: ServiceAccount
    name: {{ include "fairhorn.name" . }}
    namespace: {{ .root.Release.Namespace | quote }}
{{- end }}

{{- define "fairhorn.rules.config" -}}
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [yunikorn-defaults, yunikorn-configs]
  verbs: [list, watch]
{{- end }}

{{/* Takes the Lease's name. RBAC cannot limit `create` to a name. */}}
{{- define "fairhorn.rules.lease" -}}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [{{ . | quote }}]
  verbs: [get, update]
{{- end }}

{{/* A part's service account, Deployment and disruption budget. Also takes `args`, `ports` by name,
and optionally `env`, a `tlsSecret` to mount at /etc/tls, a `secret` to mount at /etc/fairhorn, and a
`claim` to mount at /var/lib/fairhorn. */}}
{{- define "fairhorn.workload" -}}
{{- $values := .root.Values }}
{{- $own := index $values .part }}
---
apiVersion: v1
kind: ServiceAccount
{{ include "fairhorn.metadata" . }}
---
apiVersion: apps/v1
kind: Deployment
{{ include "fairhorn.metadata" . }}
spec:
  replicas: {{ $own.replicas }}
  {{- if .claim }}
  # The old pod goes first, as a volume may be attached to only one node. `Recreate` would say so too,
  # but an existing Deployment cannot be patched to it.
  strategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 1}}
  {{- end }}
  selector:
    matchLabels:
      {{- include "fairhorn.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "fairhorn.selector" . | nindent 8 }}
      {{- with $values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "fairhorn.name" . }}
      # A Service named fairhorn-something would otherwise set FAIRHORN_* variables, which are options.
      enableServiceLinks: false
      {{- $ownClass := and $values.createPriorityClass (include "fairhorn.name" (dict "root" .root "part" "critical")) }}
      {{- with $values.priorityClassName | default $ownClass }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- with $values.nodeSelector }}
      nodeSelector: {{ toJson . }}
      {{- end }}
      {{- with $values.tolerations }}
      tolerations: {{ toJson . }}
      {{- end }}
      {{- with $values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "fairhorn.selector" . | nindent 14 }}
      securityContext:
        runAsNonRoot: true
        {{- with $values.runAsUser }}
        runAsUser: {{ int . }}
        runAsGroup: {{ int . }}
        {{- if $.claim }}
        fsGroup: {{ int . }}
        {{- end }}
        {{- end }}
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: {{ .part }}
          {{- $repository := required "set image.repository to an image built from the Dockerfile" $values.image.repository }}
          image: {{ printf "%s:%v" $repository ($values.image.tag | default .root.Chart.AppVersion) | quote }}
          imagePullPolicy: {{ $values.image.pullPolicy }}
          args:
            {{- range concat .args (list (printf "--http=:%d" .ports.http) (print "--log-level=" $values.logLevel)) $own.extraArgs }}
            - {{ quote . }}
            {{- end }}
          {{- with .env }}
          env: {{ toJson . }}
          {{- end }}
          ports:
            {{- range $name, $port := .ports }}
            - {name: {{ $name }}, containerPort: {{ $port }}}
            {{- end }}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{ toJson $own.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            {{- if .secret }}
            - {name: secret, mountPath: /etc/fairhorn, readOnly: true}
            {{- end }}
            {{- if .tlsSecret }}
            - {name: tls, mountPath: /etc/tls, readOnly: true}
            {{- end }}
            {{- if .claim }}
            - {name: data, mountPath: /var/lib/fairhorn}
            {{- end }}
      volumes:
        - {name: tmp, emptyDir: {sizeLimit: 16Mi}}
        {{- with .secret }}
        - {name: secret, secret: {secretName: {{ quote . }}}}
        {{- end }}
        {{- with .claim }}
        - {name: data, persistentVolumeClaim: {claimName: {{ quote . }}}}
        {{- end }}
        {{- with .tlsSecret }}
        - {name: tls, secret: {secretName: {{ quote . }}}}
        {{- end }}
{{- if gt (int $own.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "fairhorn.metadata" . }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "fairhorn.selector" . | nindent 6 }}
{{- end }}
{{- end }}
