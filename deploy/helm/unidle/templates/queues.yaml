apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "unidle.queuesName" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "unidle.labels" . | nindent 4 }}
{{- with .Values.queues }}
data:
  {{- range $name, $settings := . }}
  {{ quote $name }}: {{ include "unidle.text" $settings | quote }}
  {{- end }}
{{- end }}
