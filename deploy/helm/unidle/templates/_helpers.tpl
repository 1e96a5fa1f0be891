{{- define "unidle.selector" -}}
app.kubernetes.io/name: unidle
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "unidle.labels" -}}
{{ include "unidle.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service | quote }}
{{- end }}

{{- define "unidle.metadata" -}}
name: {{ .Release.Name | quote }}
namespace: {{ .Release.Namespace | quote }}
labels: {{- include "unidle.labels" . | nindent 2 }}
{{- end }}

{{/* YAML reads a bare no as false, and Helm prints a large number with an exponent. */}}
{{- define "unidle.text" -}}
{{- if kindIs "bool" . }}{{ ternary "yes" "no" . }}
{{- else if kindIs "string" . }}{{ . }}
{{- else if not (kindIs "invalid" .) }}{{ toJson . }}
{{- end }}
{{- end }}

{{- define "unidle.queuesName" -}}
{{ include "unidle.text" .Values.schedulerName }}-queues
{{- end }}
