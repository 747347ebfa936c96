{{- $labels := include "gpugate.labels" (list . "server") }}
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
  labels: {{ $labels }}
spec:
  type: {{ .Values.server.service.type }}
  selector: {{ $labels }}
  ports: [{name: https, port: {{ .Values.server.service.port }}, targetPort: https}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name }}
  labels: {{ $labels }}
spec:
  replicas: 1
  serviceName: {{ .Release.Name }}
  # Otherwise a pod that a bad config keeps from starting is never replaced by one with a good config.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{ $labels }}
  template:
    metadata:
      labels: {{ $labels }}
      annotations:
        gpugate/config: {{ include "gpugate.serverConfig" . | sha256sum }}
        gpugate/profiles: {{ toJson .Values.profiles | sha256sum }}
    spec:
      {{- include "gpugate.pod" . | nindent 6 }}
      serviceAccountName: {{ .Release.Name }}-server
      securityContext: {runAsNonRoot: true, runAsUser: 65532, fsGroup: 65532, fsGroupChangePolicy: OnRootMismatch}
      nodeSelector: {{ toJson .Values.server.nodeSelector }}
      tolerations: {{ include "gpugate.serverTolerations" . }}
      volumes:
        - {name: config, secret: {secretName: {{ .Release.Name }}-server}}
        - {name: profiles, configMap: {name: {{ .Release.Name }}-profiles}}
        - {name: tmp, emptyDir: {}}
      containers:
        - name: server
          {{- include "gpugate.image" . | nindent 10 }}
          {{- include "gpugate.confined" . | nindent 10 }}
          args: [server, --config, /etc/gpugate/config/server.yaml]
          workingDir: /tmp
          env:
            - {{ include "gpugate.noGpus" . }}
            - {name: GPUGATE_DATA_DIR, value: /data/gpugate}
            - {name: GPUGATE_LISTEN, value: "0.0.0.0:7400"}
            - name: GPUGATE_TLS_NAME
              value: {{ prepend .Values.server.tlsNames (include "gpugate.host" .) | join "," | quote }}
            # For the commands that `kubectl exec` runs.
            - {name: GPUGATE_URL, value: "https://localhost:7400"}
            - {name: GPUGATE_CA, value: /data/gpugate/ca.pem}
            - {name: GPUGATE_TOKEN_FILE, value: /data/gpugate/admin.token}
          ports: [{name: https, containerPort: 7400}]
          # A migration of a large database takes its time.
          startupProbe:
            httpGet: &health {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 900
          readinessProbe:
            tcpSocket: {port: https}
          livenessProbe:
            httpGet: *health
            periodSeconds: 30
            timeoutSeconds: 30
            failureThreshold: 6
          resources: {{ toJson .Values.server.resources }}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: config, mountPath: /etc/gpugate/config}
            - {name: profiles, mountPath: /etc/gpugate/profiles}
            - {name: tmp, mountPath: /tmp}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- if kindIs "string" .Values.server.storage.className }}
        storageClassName: {{ quote .Values.server.storage.className }}
        {{- end }}
        resources:
          requests: {storage: {{ .Values.server.storage.size }}}
