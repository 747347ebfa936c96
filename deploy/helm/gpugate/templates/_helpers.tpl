{{/* For what belongs to no namespace. */}}
{{- define "gpugate.clusterName" -}}
{{ .Release.Namespace }}-{{ .Release.Name }}
{{- end }}

{{- define "gpugate.host" -}}
{{ .Release.Name }}.{{ .Release.Namespace }}.svc
{{- end }}

{{/* Takes the root and a component. */}}
{{- define "gpugate.labels" -}}
{{ dict "app.kubernetes.io/name" "gpugate" "app.kubernetes.io/instance" (first .).Release.Name "app.kubernetes.io/component" (last .) | toJson }}
{{- end }}

{{- define "gpugate.image" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{- define "gpugate.pod" -}}
enableServiceLinks: false
imagePullSecrets: [{{ range .Values.image.pullSecrets }}{name: {{ quote . }}}, {{ end }}]
{{- end }}

{{- define "gpugate.confined" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{/* CUDA's images would otherwise be given the GPUs of whichever node they land on. */}}
{{- define "gpugate.noGpus" -}}
{name: NVIDIA_VISIBLE_DEVICES, value: void}
{{- end }}

{{/* A pod that takes our marks off the nodes. Takes the root, a service account and flags. */}}
{{- define "gpugate.cleaner" -}}
{{- $root := first . -}}
spec:
  {{- include "gpugate.pod" $root | nindent 2 }}
  serviceAccountName: {{ index . 1 }}
  restartPolicy: Never
  securityContext: {runAsNonRoot: true, runAsUser: 65532}
  nodeSelector: {{ toJson $root.Values.server.nodeSelector }}
  tolerations: {{ include "gpugate.serverTolerations" $root }}
  containers:
    - name: clean
      {{- include "gpugate.image" $root | nindent 6 }}
      {{- include "gpugate.confined" $root | nindent 6 }}
      args: {{ concat (list "kubernetes" "clean") (last .) | toJson }}
      env: [{{ include "gpugate.noGpus" $root }}]
{{- end }}

{{/* What lifts our taints must be able to start where every node has one. */}}
{{- define "gpugate.serverTolerations" -}}
{{ concat .Values.server.tolerations (list (dict "key" "gpugate/failed" "operator" "Exists") (dict "key" "gpugate/held" "operator" "Exists")) | toJson }}
{{- end }}
