# A Secret, since a webhook's address is often one.
apiVersion: v1
kind: Secret
metadata: {{- include "reclaim.metadata" . | nindent 2 }}
stringData:
  rules.yaml: {{ dict "reclaim" .Values.reclaim | toYaml | quote }}
