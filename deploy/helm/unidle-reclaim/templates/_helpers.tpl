{{- define "reclaim.selector" -}}
app.kubernetes.io/name: unidle-reclaim
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "reclaim.labels" -}}
{{ include "reclaim.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service | quote }}
{{- end }}

{{- define "reclaim.metadata" -}}
name: {{ .Release.Name | quote }}
namespace: {{ .Release.Namespace | quote }}
labels: {{- include "reclaim.labels" . | nindent 2 }}
{{- end }}

{{/* To a template, the text "false" is true. */}}
{{- define "reclaim.applies" -}}
{{ if eq (toString .Values.apply) "true" }}yes{{ end }}
{{- end }}
