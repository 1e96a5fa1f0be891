apiVersion: v1
kind: ServiceAccount
metadata: {{- include "unidle.metadata" . | nindent 2 }}
