# Lifts the holds of a server that has died in a rolling run.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ .Release.Name }}-expire
  labels: {{ include "gpugate.labels" (list . "cleanup") }}
spec:
  schedule: "7,37 * * * *"
  concurrencyPolicy: Replace
  successfulJobsHistoryLimit: 0
  jobTemplate:
    spec:
      template:
        {{- include "gpugate.cleaner" (list . (printf "%s-server" .Release.Name) (list "--expired")) | nindent 8 }}
{{- /* After the uninstall, when the server has lost the right to put anything back. So it needs rights of its own. */}}
{{- $hook := dict "helm.sh/hook" "post-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" | toJson }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Release.Name }}-cleanup
  annotations: {{ $hook }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "gpugate.clusterName" . }}-cleanup
  annotations: {{ $hook }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, patch]}
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "gpugate.clusterName" . }}-cleanup
  annotations: {{ $hook }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ include "gpugate.clusterName" . }}-cleanup}
subjects: [{kind: ServiceAccount, name: {{ .Release.Name }}-cleanup, namespace: {{ quote .Release.Namespace }}}]
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name }}-cleanup
  annotations: {{ merge (fromJson $hook) (dict "helm.sh/hook-weight" "1") | toJson }}
spec:
  template:
    {{- include "gpugate.cleaner" (list . (printf "%s-cleanup" .Release.Name) list) | nindent 4 }}
