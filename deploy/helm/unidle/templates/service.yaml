apiVersion: v1
kind: Service
metadata: {{- include "unidle.metadata" . | nindent 2 }}
spec:
  selector: {{- include "unidle.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
