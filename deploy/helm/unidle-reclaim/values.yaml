image:
  repository: ""  # Required: where you pushed the image of deploy/Containerfile.
  tag: ""  # The chart's appVersion if empty.
  pullPolicy: IfNotPresent
imagePullSecrets: []

prometheus:
  url: ""  # Required.
  selector: ""  # Such as cluster="a", where it serves several clusters.
  tokenSecret: ""  # A Secret whose key "token" is its bearer token.

# Until this is true it only logs what it would do, and has no right to change anything.
apply: false
every: 5m

# The keys of docs/reclaim.md. Helm merges yours with these.
reclaim:
  idle_for: 1h
  kinds: [interactive]

journal:
  size: 1Gi
  storageClassName: ""

extraArgs: []
resources:
  requests: {cpu: 100m, memory: 128Mi}
  limits: {memory: 2Gi}
nodeSelector: {}
tolerations: []
