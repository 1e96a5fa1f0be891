apiVersion: v2
name: unidle-reclaim
description: Warns the owners of pods whose GPUs are idle, and then takes the GPUs back
type: application
version: 0.1.0
appVersion: "0.1.0"
