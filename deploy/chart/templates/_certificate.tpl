{{/* The TLS Secret for the Service of the same name. Takes `root`, `part`, `issuer` and optionally `suffix`.
Unless cert-manager makes it, this sets `authority` in the dict that it was given, for a caBundle. */}}
{{- define "fairhorn.certificate" -}}
{{- $name := print (include "fairhorn.name" .) (.suffix | default "") }}
{{- $host := printf "%s.%s.svc" $name .root.Release.Namespace }}
---
{{- if .issuer }}
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "fairhorn.metadata" . }}
spec:
  secretName: {{ $name }}
  dnsNames: [{{ $host }}]
  issuerRef: {{ toJson .issuer }}
{{- else }}
{{- $data := dig "data" dict (lookup "v1" "Secret" .root.Release.Namespace $name) }}
{{- if not (get $data "ca.crt") }}
{{- $authority := genCA (print $name "-ca" | trunc 64) 3650 }}
{{- $leaf := genSignedCert $name nil (list $host) 3650 $authority }}
{{- $data = dict "ca.crt" (b64enc $authority.Cert) "tls.crt" (b64enc $leaf.Cert) "tls.key" (b64enc $leaf.Key) }}
{{- end }}
{{- $_ := set . "authority" (get $data "ca.crt") }}
apiVersion: v1
kind: Secret
{{ include "fairhorn.metadata" . }}
type: kubernetes.io/tls
data:
  {{- toYaml $data | nindent 2 }}
{{- end }}
{{- end }}

{{/* Not empty if this release serves the visibility API. A cluster has room for one such release. */}}
{{- define "fairhorn.visibility" -}}
{{- $enabled := (.Values.visibility).enabled }}
{{- if not (kindIs "bool" $enabled) }}
{{- $enabled = and .Values.crds.queues (not .Values.scheduler.observe) }}
{{- end }}
{{- if $enabled }}true{{ end }}
{{- end }}
