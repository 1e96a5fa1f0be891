{{- $repository := required "set image.repository to where you pushed the image" .Values.image.repository -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "agent.selector" . | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "agent.selector" . | nindent 6 }}
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%}
  template:
    metadata:
      labels: {{- include "agent.selector" . | nindent 8 }}
    spec:
      # NVML gives the host's process ids.
      hostPID: true
      automountServiceAccountToken: false
      {{- with .Values.runtimeClassName }}
      runtimeClassName: {{ quote . }}
      {{- end }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets: {{- toYaml . | nindent 8 }}
      {{- end }}
      nodeSelector:
        kubernetes.io/os: linux
        {{- if .Values.gpuOperator }}
        nvidia.com/gpu.deploy.device-plugin: "true"
        {{- end }}
        {{- range $key, $value := omit .Values.nodeSelector "kubernetes.io/os" }}
        {{ quote $key }}: {{ quote $value }}
        {{- end }}
      {{- with .Values.tolerations }}
      tolerations: {{- toYaml . | nindent 8 }}
      {{- end }}
      containers:
        - name: agent
          image: {{ printf "%v:%v" $repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy | quote }}
          args:
            - agent
            - --hostname=$(NODE_NAME)
            - --root=/host
            - --listen=0.0.0.0:{{ int .Values.port }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - {name: NVIDIA_VISIBLE_DEVICES, value: all}
            - {name: NVIDIA_DRIVER_CAPABILITIES, value: utility}
            - {name: NVIDIA_MIG_MONITOR_DEVICES, value: all}
          ports:
            - {name: metrics, containerPort: {{ int .Values.port }}}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          resources: {{- toYaml .Values.resources | nindent 12 }}
          # To see every GPU and MIG instance without being given one, and the node's own cgroup paths.
          securityContext:
            privileged: true
            runAsUser: 0
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: proc, mountPath: /host/proc, readOnly: true}
            - {name: cgroups, mountPath: /host/sys/fs/cgroup, readOnly: true}
            - {name: pods, mountPath: /host/var/log/pods, readOnly: true}
            - {name: containers, mountPath: /host/var/log/containers, readOnly: true}
            - {name: device-plugins, mountPath: /host/var/lib/kubelet/device-plugins, readOnly: true}
      volumes:
        - {name: proc, hostPath: {path: /proc, type: Directory}}
        - {name: cgroups, hostPath: {path: /sys/fs/cgroup, type: Directory}}
        - {name: pods, hostPath: {path: /var/log/pods, type: Directory}}
        - {name: containers, hostPath: {path: /var/log/containers, type: Directory}}
        - name: device-plugins
          hostPath: {path: {{ printf "%s/device-plugins" .Values.kubeletFolder | quote }}, type: Directory}
