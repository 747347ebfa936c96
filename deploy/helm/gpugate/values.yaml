image:
  # Build it with deploy/Containerfile, and name it here.
  repository: localhost/gpugate
  # By default, the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Each becomes /etc/gpugate/profiles/NAME.yaml in the server's pod.
profiles: {}

server:
  # As in server.yaml: gate, schedule, notify, live and retention.
  config: {}
  storage:
    size: 20Gi
    # Null takes the cluster's default.
    className: null
  service:
    type: ClusterIP
    port: 7400
  # More names for its certificate, such as a load balancer's.
  tlsNames: []
  resources:
    requests: { cpu: 250m, memory: 512Mi }
  nodeSelector: {}
  tolerations: []

agent:
  # As in agent.yaml.
  config: {}
  port: 7401
  # Its key, on the node.
  dataDir: /var/lib/gpugate-agent
  nodeSelector:
    nvidia.com/gpu.present: "true"
  tolerations:
    - operator: Exists
  # How it reaches the GPUs without asking for any. Empty where NVIDIA's runtime is the default.
  runtimeClassName: nvidia
  # Whether it waits for the GPU Operator to have installed the driver and the toolkit.
  gpuOperator: true
  securityContext:
    privileged: true
  sharedMemory: 16Gi
  resources:
    requests: { cpu: 10m, memory: 128Mi }
  priorityClassName: ""
  podAnnotations: {}
  env: []
  volumes: []
  volumeMounts: []

# Both need the Prometheus Operator.
monitoring:
  serviceMonitor:
    enabled: false
    # A Secret whose key `token` holds a read token.
    tokenSecret: gpugate-metrics
  rules:
    enabled: false
  labels: {}
