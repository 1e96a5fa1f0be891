{{- if include "reclaim.applies" . }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {{- include "reclaim.metadata" . | nindent 2 }}
  annotations: {helm.sh/resource-policy: keep}
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.journal.storageClassName }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ quote .Values.journal.size }}}
{{- end }}
