{{- define "gpugate.serverConfig" -}}
{{- with .Values.server.config }}{{ toYaml . }}{{ end }}
kubernetes:
  namespace: {{ quote .Release.Namespace }}
  agentAccount: {{ .Release.Name }}-agent
  caConfigMap: {{ .Release.Name }}-ca
  placeholder:
    {{- include "gpugate.pod" . | nindent 4 }}
    priorityClassName: {{ include "gpugate.clusterName" . }}-placeholder
    automountServiceAccountToken: false
    restartPolicy: Never
    # The most that a job waits for a benchmark to end.
    terminationGracePeriodSeconds: 60
    tolerations: [{operator: Exists}]
    volumes: [{name: agent, hostPath: {path: {{ quote .Values.agent.dataDir }}}}]
    containers:
      - name: placeholder
        {{- include "gpugate.image" . | nindent 8 }}
        {{- include "gpugate.confined" . | nindent 8 }}
        command: [sh, /opt/gpugate-server/agent/deploy/placeholder.sh, /agent/lease.sock]
        volumeMounts: [{name: agent, mountPath: /agent, readOnly: true}]
{{- end }}
# A Secret, since a receiver's address often is one.
apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}-server
  labels: {{ include "gpugate.labels" (list . "server") }}
data:
  server.yaml: {{ include "gpugate.serverConfig" . | b64enc }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-profiles
  labels: {{ include "gpugate.labels" (list . "server") }}
data:
  {{- range $name, $profile := .Values.profiles }}
  {{ $name }}.yaml: {{ merge (deepCopy $profile) (dict "name" $name) | toYaml | quote }}
  {{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-agent
  labels: {{ include "gpugate.labels" (list . "agent") }}
data:
  {{- $own := dict "kubernetes" (dict "caConfigMap" (dict "namespace" .Release.Namespace "name" (printf "%s-ca" .Release.Name))) }}
  agent.yaml: {{ merge $own .Values.agent.config | toYaml | quote }}
---
# The server fills it.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-ca
  labels: {{ include "gpugate.labels" (list . "server") }}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ include "gpugate.clusterName" . }}-placeholder
value: -1000000
preemptionPolicy: Never
description: Holds a node's GPUs for a test, until any job wants them.
