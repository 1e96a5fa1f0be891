{{- define "agent.selector" -}}
app.kubernetes.io/name: unidle-agent
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}
