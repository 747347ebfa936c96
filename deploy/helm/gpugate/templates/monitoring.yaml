{{- $labels := merge (include "gpugate.labels" (list . "server") | fromJson) .Values.monitoring.labels | toJson }}
{{- if .Values.monitoring.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ .Release.Name }}
  labels: {{ $labels }}
spec:
  # The rules expect the job to be named gpugate.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {{ include "gpugate.labels" (list . "server") }}
  endpoints:
    - port: https
      scheme: https
      interval: 1m
      authorization:
        credentials: {name: {{ quote .Values.monitoring.serviceMonitor.tokenSecret }}, key: token}
      tlsConfig:
        serverName: {{ include "gpugate.host" . }}
        ca:
          configMap: {name: {{ .Release.Name }}-ca, key: ca.pem}
{{- end }}
{{- if .Values.monitoring.rules.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ .Release.Name }}
  labels: {{ $labels }}
spec:
  {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
