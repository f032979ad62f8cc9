{{- $part := dict "root" $ "part" "scheduler" }}
{{- $name := include "fairhorn.name" $part }}
{{- $values := .Values.scheduler }}
{{- $configNamespace := include "fairhorn.configNamespace" . }}

{{- $args := list "kube" "--leader-elect" "--admin=127.0.0.1:9070" (print "--config-namespace=" $configNamespace) }}
{{- range .Values.names }}{{ $args = append $args (print "--name=" .) }}{{ end }}
{{- with $values.ownedNodes }}{{ $args = append $args (print "--node-selector=" .) }}{{ end }}
{{- if $values.placeholderPods }}{{ $args = append $args "--placeholder-pods" }}{{ end }}
{{- with $values.topologyLevels }}{{ $args = append $args (print "--topology-levels=" (join "," .)) }}{{ end }}
{{- if $values.applicationPerWorkload }}{{ $args = append $args "--application-per-workload" }}{{ end }}
{{- if $values.trustUserAnnotation }}{{ $args = append $args "--trust-user-annotation" }}{{ end }}
{{- if $values.observe }}{{ $args = append $args "--observe" }}{{ end }}
{{- $args = append $args (ternary "--insecure" "--tokens=/etc/fairhorn/tokens" $values.http.insecure) }}
{{- $secret := ternary "" ($values.http.tokenSecret | default $name) $values.http.insecure }}
{{- $history := .Values.history | default dict }}
{{- $env := list }}
{{- with $history.retention }}{{ $args = append $args (print "--history-retention=" .) }}{{ end }}
{{- with $history.secret }}
{{- $source := dict "secretKeyRef" (dict "name" . "key" ($history.secretKey | default "uri")) }}
{{- $env = list (dict "name" "FAIRHORN_HISTORY" "valueFrom" $source) }}
{{- end }}
{{- if $history.claim }}
{{- if $history.secret }}{{ fail "set history.secret or history.claim, not both" }}{{ end }}
{{- if gt (int $values.replicas) 1 }}
{{- fail "replicas cannot share history.claim: set scheduler.replicas to 1, or use PostgreSQL through history.secret" }}
{{- end }}
{{- $args = append $args "--history=/var/lib/fairhorn/history.db" }}
{{- end }}
{{- $ports := dict "http" 9080 }}
{{- $tlsSecret := "" }}
{{- if include "fairhorn.visibility" . }}
{{- $_ := set $ports "visibility" ((.Values.visibility).port | default 10250 | int) }}
{{- $tlsSecret = print $name "-api" }}
{{- $args = concat $args (list (printf "--visibility=:%d" $ports.visibility) "--visibility-cert=/etc/tls/tls.crt" "--visibility-key=/etc/tls/tls.key") }}
{{- end }}
{{ include "fairhorn.workload" (merge (dict "args" $args "ports" $ports "tlsSecret" $tlsSecret "secret" $secret "env" $env "claim" $history.claim) $part) }}
---
# Headless, so that Prometheus finds each replica. Only the leader has the page and REST.
apiVersion: v1
kind: Service
{{ include "fairhorn.metadata" $part }}
spec:
  clusterIP: None
  selector:
    {{- include "fairhorn.selector" $part | nindent 4 }}
  ports:
    - {name: http, port: 9080, targetPort: http}

{{- if and $secret (not $values.http.tokenSecret) }}
{{- $kept := dig "data" "token" "" (lookup "v1" "Secret" .Release.Namespace $name) | b64dec }}
{{- $token := $kept | default (randAlphaNum 40) }}
---
apiVersion: v1
kind: Secret
{{ include "fairhorn.metadata" $part }}
data:
  token: {{ $token | b64enc }}
  tokens: {{ printf "%s read\n" $token | b64enc }}
{{- end }}

{{- if or .Values.queues .Values.settings }}
{{- $data := dict }}
{{- range $key, $value := .Values.settings }}
{{- $_ := set $data $key (ternary $value (toJson $value) (kindIs "string" $value)) }}
{{- end }}
{{- with .Values.queues }}
{{- $_ := set $data (print (get $data "service.policyGroup" | default "queues") ".yaml") (ternary . (toYaml .) (kindIs "string" .)) }}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: yunikorn-configs
  namespace: {{ quote $configNamespace }}
data:
  {{- toYaml $data | nindent 2 }}
{{- end }}
