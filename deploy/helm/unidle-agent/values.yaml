image:
  repository: ""  # Required: where you pushed the image of deploy/Containerfile.
  tag: ""  # The chart's appVersion if empty.
  pullPolicy: IfNotPresent
imagePullSecrets: []

# NVIDIA's runtime brings the driver's library into the container. Leave this empty where it is the default runtime.
runtimeClassName: nvidia
# Runs only where NVIDIA's GPU Operator runs its device plugin. The operator then moves the agent off a node while it
# upgrades the driver or changes MIG. Without the operator, set this to false and give a nodeSelector.
gpuOperator: true
nodeSelector: {}
tolerations:
  - {key: nvidia.com/gpu, operator: Exists}
priorityClassName: ""
resources:
  requests: {cpu: 10m, memory: 64Mi}
  limits: {memory: 512Mi}

kubeletFolder: /var/lib/kubelet
port: 9410
# The flags of docs/agent.md, as in "--window=2m".
extraArgs: []

# For the Prometheus Operator.
podMonitor:
  enabled: false
  interval: 30s
  labels: {}
