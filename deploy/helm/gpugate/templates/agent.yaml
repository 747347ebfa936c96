{{- $labels := include "gpugate.labels" (list . "agent") }}
{{- $agent := .Values.agent }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ .Release.Name }}-agent
  labels: {{ $labels }}
spec:
  selector:
    matchLabels: {{ $labels }}
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%}
  template:
    metadata:
      labels: {{ $labels }}
      annotations: {{ merge (dict "gpugate/config" (toJson $agent.config | sha256sum)) $agent.podAnnotations | toJson }}
    spec:
      {{- include "gpugate.pod" . | nindent 6 }}
      serviceAccountName: {{ .Release.Name }}-agent
      # The node's own addresses and RDMA GIDs, and its processes: Fabric Manager, and whatever is on the GPUs.
      hostNetwork: true
      hostPID: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- with $agent.runtimeClassName }}
      runtimeClassName: {{ . }}
      {{- end }}
      priorityClassName: {{ quote $agent.priorityClassName }}
      nodeSelector: {{ toJson $agent.nodeSelector }}
      tolerations: {{ toJson $agent.tolerations }}
      # With this label the GPU Operator clears a node for a new driver.
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions: [{key: nvidia.com/gpu.deploy.client, operator: DoesNotExist}]
              - matchExpressions: [{key: nvidia.com/gpu.deploy.client, operator: In, values: ["true"]}]
      volumes:
        - {name: data, hostPath: {path: {{ quote $agent.dataDir }}, type: DirectoryOrCreate}}
        - {name: config, configMap: {name: {{ .Release.Name }}-agent}}
        - {name: shm, emptyDir: {medium: Memory, sizeLimit: {{ $agent.sharedMemory }}}}
        - name: token
          projected:
            sources: [{serviceAccountToken: {audience: gpugate, expirationSeconds: 3600, path: token}}]
        {{- if $agent.gpuOperator }}
        - {name: operator, hostPath: {path: /run/nvidia, type: DirectoryOrCreate}}
        {{- end }}
        {{- range $agent.volumes }}
        - {{ toJson . }}
        {{- end }}
      {{- if $agent.gpuOperator }}
      initContainers:
        - name: wait-for-gpu-operator
          {{- include "gpugate.image" . | nindent 10 }}
          command: [sh, -c, "trap exit TERM; until [ -e /run/nvidia/validations/toolkit-ready ]; do sleep 2; done"]
          env: [{{ include "gpugate.noGpus" . }}]
          volumeMounts: [{name: operator, mountPath: /run/nvidia, mountPropagation: HostToContainer, readOnly: true}]
      {{- end }}
      containers:
        - name: agent
          {{- include "gpugate.image" . | nindent 10 }}
          args: [agent]
          securityContext: {{ toJson $agent.securityContext }}
          env:
            - {name: NVIDIA_VISIBLE_DEVICES, value: all}
            - {name: NVIDIA_DRIVER_CAPABILITIES, value: "compute,utility"}
            - {name: GPUGATE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: GPUGATE_ADVERTISE, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}
            - {name: GPUGATE_LISTEN, value: "0.0.0.0:{{ $agent.port }}"}
            - {name: GPUGATE_SERVER, value: "https://{{ include "gpugate.host" . }}:{{ .Values.server.service.port }}"}
            - {name: GPUGATE_CONFIG, value: /etc/gpugate/agent.yaml}
            - {name: GPUGATE_DATA_DIR, value: /var/lib/gpugate-agent}
            - {name: GPUGATE_JOIN_TOKEN_FILE, value: /run/gpugate/token}
            {{- range $agent.env }}
            - {{ toJson . }}
            {{- end }}
          ports: [{name: grpc, containerPort: {{ $agent.port }}}]
          # It listens only once it has joined.
          readinessProbe:
            tcpSocket: {port: grpc}
            periodSeconds: 5
          resources: {{ toJson $agent.resources }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/gpugate-agent}
            - {name: config, mountPath: /etc/gpugate}
            - {name: shm, mountPath: /dev/shm}
            - {name: token, mountPath: /run/gpugate}
            {{- range $agent.volumeMounts }}
            - {{ toJson . }}
            {{- end }}
