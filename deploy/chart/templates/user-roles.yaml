{{- /* Kubernetes adds these rules to its own roles. `edit` includes `view`, and `admin` includes `edit`. */}}
{{- $crds := .Values.crds }}
{{- $written := dict }}
{{- if $crds.trainingJobs }}{{ $_ := set $written "kubeflow.org" (list "pytorchjobs" "tfjobs") }}{{ end }}
{{- if $crds.schedulerPluginsPodGroups }}{{ $_ := set $written "scheduling.x-k8s.io" (list "podgroups") }}{{ end }}
{{- if $crds.volcanoPodGroups }}{{ $_ := set $written "scheduling.volcano.sh" (list "podgroups") }}{{ end }}

{{- $view := list }}
{{- $edit := list }}
{{- $reading := list "get" "list" "watch" }}
{{- $writing := list "create" "update" "patch" "delete" "deletecollection" }}
{{- range $group, $kinds := $written }}
{{- $view = append $view (dict "apiGroups" (list $group) "resources" $kinds "verbs" $reading) }}
{{- $edit = append $edit (dict "apiGroups" (list $group) "resources" $kinds "verbs" $writing) }}
{{- end }}
{{- if $crds.queues }}
{{- $view = append $view (dict "apiGroups" (list "fairhorn.io") "resources" (list "queues") "verbs" $reading) }}
{{- end }}
{{- if include "fairhorn.visibility" . }}
{{- $view = append $view (dict "apiGroups" (list "visibility.fairhorn.io") "resources" (list "explanations") "verbs" (list "get")) }}
{{- end }}

{{- range $role, $rules := dict "view" $view "edit" $edit }}
{{- if $rules }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "fairhorn.metadata" (dict "root" $ "part" $role "namespace" "-") }}
    rbac.authorization.k8s.io/aggregate-to-{{ $role }}: "true"
rules:
  {{- toYaml $rules | nindent 2 }}
{{- end }}
{{- end }}
