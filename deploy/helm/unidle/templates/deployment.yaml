{{- $repository := required "set image.repository to where you pushed the image" .Values.image.repository -}}
{{- $tag := include "unidle.text" .Values.image.tag | default .Chart.AppVersion -}}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "unidle.metadata" . | nindent 2 }}
spec:
  replicas: {{ if .Values.shadow }}1{{ else }}{{ int .Values.replicas }}{{ end }}
  selector:
    matchLabels: {{- include "unidle.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "unidle.labels" . | nindent 8 }}
    spec:
      serviceAccountName: {{ .Release.Name | quote }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.nodeSelector }}
      nodeSelector:
        {{- range $key, $value := . }}
        {{ quote $key }}: {{ quote $value }}
        {{- end }}
      {{- end }}
      {{- with .Values.tolerations }}
      tolerations: {{- toYaml . | nindent 8 }}
      {{- end }}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {{- include "unidle.selector" . | nindent 20 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: scheduler
          image: {{ printf "%v:%s" $repository $tag | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy | quote }}
          args:
            - schedule
            - {{ printf "--home-namespace=%s" .Release.Namespace | quote }}
            - --listen=0.0.0.0:8080
            {{- if .Values.shadow }}
            - --shadow
            {{- end }}
            {{- range list "schedulerName" "policy" "placement" "halfLife" "preempt" "minRun" "gangTimeout" "topologyKey" "reserveCpus" "reserveMemory" "leaseDuration" }}
            {{- $value := include "unidle.text" (index $.Values .) }}
            {{- if $value }}
            - {{ printf "--%s=%s" (kebabcase .) $value | quote }}
            {{- end }}
            {{- end }}
            {{- range .Values.fixedQueues }}
            - {{ printf "--queue=%v" . | quote }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: 8080}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
