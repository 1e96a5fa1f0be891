apiVersion: v2
name: unidle-agent
description: Reports each node's GPUs, and the pods on them, to Prometheus
type: application
version: 0.1.0
appVersion: "0.1.0"
