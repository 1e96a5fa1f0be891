image:
  repository: ""  # Required: where you pushed the image of deploy/Containerfile.
  tag: ""  # The chart's appVersion if empty.
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Runs one replica that may only read, and that logs what it would have gained when it stops.
shadow: false

# The name in pods, of the Lease, and before -queues of the ConfigMap.
schedulerName: unidle

# The ConfigMap's entries, which take effect with no restart.
#   research: quota=48
#   vision: parent=research,quota=32,limit=64,members=vision+robots
queues: {}
# Given as --queue, so they go before the ConfigMap's, as in "research,quota=48".
fixedQueues: []

# The flags of docs/schedule.md. One that is empty keeps its default.
policy: ""
placement: ""
halfLife: ""
preempt: true
minRun: ""
gangTimeout: ""
topologyKey: ""
reserveCpus: ""
reserveMemory: ""
leaseDuration: ""
extraArgs: []

replicas: 2
priorityClassName: ""
resources:
  requests: {cpu: 500m, memory: 512Mi}
  limits: {memory: 4Gi}
nodeSelector: {}
tolerations: []
