apiVersion: v2
name: unidle
description: A Kubernetes scheduler for GPU clusters
type: application
version: 0.1.0
appVersion: "0.1.0"
