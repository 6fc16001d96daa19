{{- define "rlsweep.rules" }}
- apiGroups: [rlsweep.dev]
  resources: [sweeps]
  # patch: an annotation shows that a Sweep is being restored. delete: ttlSecondsAfterFinished.
  verbs: [get, list, watch, patch, delete]
- apiGroups: [rlsweep.dev]
  resources: [trials]
  # patch: Trials that were restored from a backup get their new Sweep as their owner.
  verbs: [list, watch, create, patch]
- apiGroups: [rlsweep.dev]
  resources: [sweeps/status, trials/status]
  verbs: [update]
- apiGroups: [batch]
  resources: [jobs]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [""]
  resources: [pods]
  # patch: activeDeadlineSeconds stops a pod and keeps its log.
  verbs: [list, watch, patch]
- apiGroups: [""]
  # A Job that Kueue admits again reads its checkpoint from a ConfigMap. The operator can read none.
  resources: [configmaps]
  verbs: [create, update]
- apiGroups: [""]
  # With podsPerTrial, an attempt's pods find each other through a headless Service.
  resources: [services]
  verbs: [get, create, delete]
- apiGroups: [""]
  # Ray's token for one attempt. It goes with its Service. The operator can read no Secret.
  resources: [secrets]
  verbs: [create]
{{- if not .Values.watchNamespaces }}
- apiGroups: [""]
  # A node's state explains why its trials are quiet.
  resources: [nodes]
  verbs: [get]
{{- end }}
- apiGroups: [""]
  # A claim's access modes explain why trials wait for it.
  resources: [pods/log, persistentvolumeclaims]
  verbs: [get]
- apiGroups: [""]
  resources: [events]
  # list: a quota or a missing volume is told nowhere else.
  verbs: [list, create]
{{- end }}

{{- define "rlsweep.leaseRules" }}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [{{ include "rlsweep.name" . | quote }}]
  verbs: [get, update]
{{- end }}

{{- /* A role and its binding; cluster-wide if no namespace is given. */}}
{{- define "rlsweep.grant" }}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ .name }}
  {{- with .namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "rlsweep.labels" .root | nindent 4 }}
rules: {{- include .rules .root }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ .name }}
  {{- with .namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "rlsweep.labels" .root | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ .name }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "rlsweep.name" .root }}, namespace: {{ quote .root.Release.Namespace }}}
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "rlsweep.name" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "rlsweep.labels" . | nindent 4 }}
{{- $lease := printf "%s-lease" (include "rlsweep.name" .) }}
{{- include "rlsweep.grant" (dict "root" $ "name" $lease "namespace" .Release.Namespace "rules" "rlsweep.leaseRules") }}
{{- range .Values.watchNamespaces | default (list "") }}
{{- include "rlsweep.grant" (dict "root" $ "name" (include "rlsweep.globalName" $) "namespace" . "rules" "rlsweep.rules") }}
{{- end }}
