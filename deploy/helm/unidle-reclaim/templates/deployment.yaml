{{- $repository := required "set image.repository to where you pushed the image" .Values.image.repository -}}
{{- $applies := include "reclaim.applies" . -}}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "reclaim.metadata" . | nindent 2 }}
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- include "reclaim.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "reclaim.labels" . | nindent 8 }}
      annotations:
        checksum/rules: {{ toYaml .Values.reclaim | sha256sum | quote }}
    spec:
      serviceAccountName: {{ .Release.Name | quote }}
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
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: reclaim
          image: {{ printf "%v:%v" $repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy | quote }}
          args:
            - reclaim
            - --kubernetes
            - --config=/etc/unidle/rules.yaml
            - {{ required "set prometheus.url" .Values.prometheus.url | printf "--prometheus=%s" | quote }}
            - {{ printf "--every=%v" .Values.every | quote }}
            {{- with .Values.prometheus.selector }}
            - {{ printf "--prometheus-selector=%s" . | quote }}
            {{- end }}
            {{- if $applies }}
            - --apply
            - --journal=/var/lib/unidle/reclaim.db
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          {{- with .Values.prometheus.tokenSecret }}
          env:
            - name: UNIDLE_PROMETHEUS_TOKEN
              valueFrom:
                secretKeyRef: {name: {{ quote . }}, key: token}
          {{- end }}
          volumeMounts:
            - {name: rules, mountPath: /etc/unidle, readOnly: true}
            {{- if $applies }}
            - {name: journal, mountPath: /var/lib/unidle}
            {{- end }}
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      volumes:
        - name: rules
          secret: {secretName: {{ quote .Release.Name }}}
        {{- if $applies }}
        - name: journal
          persistentVolumeClaim: {claimName: {{ quote .Release.Name }}}
        {{- end }}
