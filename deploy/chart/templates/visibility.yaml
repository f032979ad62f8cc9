{{- if include "fairhorn.visibility" . }}
{{- $part := dict "root" $ "part" "scheduler" }}
{{- $own := merge (dict "suffix" "-api") $part }}
{{- $name := print (include "fairhorn.name" $part) "-api" }}
{{- $issuer := (.Values.visibility).certManagerIssuer }}
{{- $certificate := merge (dict "issuer" $issuer) $own }}
{{ include "fairhorn.certificate" $certificate }}
---
apiVersion: v1
kind: Service
{{ include "fairhorn.metadata" $own }}
spec:
  selector:
    {{- include "fairhorn.selector" $part | nindent 4 }}
  ports:
    - {name: https, port: 443, targetPort: visibility}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata:
  name: v1alpha1.visibility.fairhorn.io
  labels:
    {{- include "fairhorn.selector" $part | nindent 4 }}
  {{- if $issuer }}
  annotations:
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ $name }}
  {{- end }}
spec:
  group: visibility.fairhorn.io
  version: v1alpha1
  groupPriorityMinimum: 100
  versionPriority: 100
  service: {name: {{ $name }}, namespace: {{ quote .Release.Namespace }}, port: 443}
  {{- with $certificate.authority }}
  caBundle: {{ . }}
  {{- end }}
{{ include "fairhorn.grant" (merge (dict "namespace" "-" "rules" (include "fairhorn.rules.reviews" .)) $own) }}
{{ include "fairhorn.grant" (merge (dict "suffix" "-front-proxy" "namespace" "kube-system" "rules" (include "fairhorn.rules.frontProxy" .)) $part) }}
{{- end }}

{{- define "fairhorn.rules.reviews" -}}
- apiGroups: [authorization.k8s.io]
  resources: [subjectaccessreviews]
  verbs: [create]
{{- end }}

{{- define "fairhorn.rules.frontProxy" -}}
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [extension-apiserver-authentication]
  verbs: [list, watch]
{{- end }}
