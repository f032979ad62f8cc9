{{- define "fairhorn.rules.scheduler" -}}
- apiGroups: [""]
  resources: [pods]
  verbs: [get, list, watch]
- apiGroups: [""]
  resources: [namespaces, nodes, persistentvolumeclaims, persistentvolumes]
  verbs: [list, watch]
- apiGroups: [apps]
  resources: [daemonsets, deployments, replicasets, statefulsets]
  verbs: [list, watch]
- apiGroups: [batch]
  resources: [cronjobs, jobs]
  verbs: [list, watch]
# What else owns pods may require a network topology of them.
- apiGroups: [""]
  resources: [replicationcontrollers]
  verbs: [list, watch]
- apiGroups: [ray.io]
  resources: [rayclusters, rayjobs, rayservices]
  verbs: [list, watch]
- apiGroups: [kubeflow.org]
  resources: [jaxjobs, mpijobs, paddlejobs, pytorchjobs, tfjobs, xgboostjobs]
  verbs: [list, watch]
- apiGroups: [trainer.kubeflow.org]
  resources: [trainjobs]
  verbs: [list, watch]
- apiGroups: [sparkoperator.k8s.io]
  resources: [scheduledsparkapplications, sparkapplications]
  verbs: [list, watch]
- apiGroups: [batch.volcano.sh]
  resources: [jobs]
  verbs: [list, watch]
- apiGroups: [scheduling.run.ai]
  resources: [podgroups]
  verbs: [list, watch]
- apiGroups: [kai.scheduler, kueue.x-k8s.io]
  resources: [topologies]
  verbs: [list, watch]
- apiGroups: [topology.volcano.sh]
  resources: [hypernodes]
  verbs: [list, watch]
- apiGroups: [jobset.x-k8s.io]
  resources: [jobsets]
  verbs: [list, watch]
- apiGroups: [leaderworkerset.x-k8s.io]
  resources: [leaderworkersets]
  verbs: [list, watch]
- apiGroups: [scheduling.k8s.io]
  resources: [priorityclasses, workloads]
  verbs: [list, watch]
- apiGroups: [policy]
  resources: [poddisruptionbudgets]
  verbs: [list, watch]
- apiGroups: [storage.k8s.io]
  resources: [csidrivers, csinodes, csistoragecapacities, storageclasses, volumeattachments]
  verbs: [list, watch]
- apiGroups: [resource.k8s.io]
  resources: [deviceclasses, devicetaintrules, resourceclaims, resourceslices]
  verbs: [list, watch]
{{- range .podGroups }}
- apiGroups: [{{ include "fairhorn.podGroupApi" . }}]
  resources: [podgroups]
  verbs: [get, list, watch]
{{- if not $.observe }}
# Where the CRD has no status subresource, the status is written on the object.
- apiGroups: [{{ include "fairhorn.podGroupApi" . }}]
  resources: [podgroups, podgroups/status]
  verbs: [patch]
{{- end }}
{{- end }}
{{- if not .observe }}
- apiGroups: [""]
  resources: [pods]
  verbs: [{{ if .placeholderPods }}create, {{ end }}delete]
- apiGroups: [""]
  resources: [pods/binding]
  verbs: [create]
- apiGroups: [""]
  resources: [pods/status, persistentvolumeclaims, persistentvolumes]
  verbs: [patch]
- apiGroups: [resource.k8s.io]
  resources: [resourceclaims]
  verbs: [get, patch, update]
# From Kubernetes 1.36, to write an allocation takes `binding` as well as `status`.
- apiGroups: [resource.k8s.io]
  resources: [resourceclaims/status, resourceclaims/binding]
  verbs: [patch, update]
- apiGroups: [fairhorn.io]
  resources: [queues]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [fairhorn.io]
  resources: [queues/status]
  verbs: [patch]
- apiGroups: [events.k8s.io]
  resources: [events]
  verbs: [create, patch]
{{- end }}
{{- end }}

{{- define "fairhorn.rules.stored" -}}
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [{{ print (first .names) "-last-good" | quote }}, {{ print (first .names) "-overrides" | quote }}]
  verbs: [get{{ if not .scheduler.observe }}, update{{ end }}]
{{- if not .scheduler.observe }}
# RBAC cannot limit `create` to a name.
- apiGroups: [""]
  resources: [configmaps]
  verbs: [create]
{{- end }}
{{- end }}

{{- $part := dict "root" $ "part" "scheduler" }}
{{ include "fairhorn.grant" (merge (dict "namespace" "-" "rules" (include "fairhorn.rules.scheduler" .Values.scheduler)) $part) }}
{{ include "fairhorn.grant" (merge (dict "suffix" "-config" "namespace" (include "fairhorn.configNamespace" .) "rules" (print (include "fairhorn.rules.config" .) "\n" (include "fairhorn.rules.stored" .Values))) $part) }}
{{- if not .Values.scheduler.observe }}
{{ include "fairhorn.grant" (merge (dict "suffix" "-lease" "rules" (include "fairhorn.rules.lease" (first .Values.names))) $part) }}
{{- end }}
