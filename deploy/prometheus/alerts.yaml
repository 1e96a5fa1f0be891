# The rules read only the agent's series, so a GPU that dcgm-exporter also reports alerts once.
groups:
  - name: unidle-agent
    rules:
      - alert: UnidleAgentMissing
        expr: |
          max by (Hostname) (max_over_time(unidle_agent_driver_up[2h]))
            unless max by (Hostname) (unidle_agent_driver_up)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The agent on {{ $labels.Hostname }} is not scraped, so its GPUs are unmeasured."

      - alert: UnidleDriverDown
        expr: max by (Hostname) (unidle_agent_driver_up) == 0 unless max by (Hostname) (unidle_agent_paused) == 1
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "No GPU of {{ $labels.Hostname }} can be read. The agent's log says why."

      - alert: UnidleAgentPaused
        expr: max by (Hostname) (unidle_agent_paused) == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The agent on {{ $labels.Hostname }} has been paused for an hour. Remove its pause file."

      - alert: UnidleReaderStuck
        expr: max by (Hostname) (unidle_agent_stuck_readers) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "A process is stuck in the driver on {{ $labels.Hostname }}, which may need a reboot."

      - alert: UnidleFilesNotWritten
        expr: max by (Hostname) (increase(unidle_agent_write_errors_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "The agent on {{ $labels.Hostname }} cannot write its files."

  - name: unidle-gpus
    rules:
      - alert: UnidleGpuLost
        expr: |
          max by (Hostname, gpu, UUID) (unidle_agent_gpu_up) == 0
            and on (Hostname) max by (Hostname) (unidle_agent_driver_up) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "GPU {{ $labels.gpu }} of {{ $labels.Hostname }} cannot be read."

      # Xids 13, 31, 43 and 45 mostly come from a job's own faults.
      - alert: UnidleGpuXid
        expr: |
          max by (Hostname, gpu, UUID) (unidle_agent_last_xid) != 13 != 31 != 43 != 45
            and max by (Hostname, gpu, UUID) (increase(unidle_agent_xid_errors_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "GPU {{ $labels.gpu }} of {{ $labels.Hostname }} had Xid {{ $value }}."

      - alert: UnidleGpuMemoryFault
        expr: |
          max by (Hostname, gpu, UUID) (
            DCGM_FI_DEV_ECC_DBE_VOL_TOTAL{collector="unidle"} > 0 or DCGM_FI_DEV_ROW_REMAP_FAILURE{collector="unidle"} > 0
          )
        labels: {severity: critical}
        annotations:
          summary: "GPU {{ $labels.gpu }} of {{ $labels.Hostname }} has memory errors that were not corrected."

      - alert: UnidleGpuHot
        expr: max by (Hostname, gpu, UUID) (DCGM_FI_DEV_GPU_TEMP{collector="unidle"}) > 87
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "GPU {{ $labels.gpu }} of {{ $labels.Hostname }} is at {{ $value }} C."

      - alert: UnidleGpuBusyOutsideJobs
        expr: |
          max by (Hostname, gpu, UUID) (unidle_agent_unattributed_processes) > 0
            and max by (Hostname, gpu, UUID) (DCGM_FI_DEV_GPU_UTIL{collector="unidle", hpc_job="", pod_uid=""}) >= 5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "GPU {{ $labels.gpu }} of {{ $labels.Hostname }} is busy with processes of no job or pod."

  - name: unidle-jobs
    rules:
      # Without honor_labels, Prometheus renames the holder's pod and namespace to exported_*.
      - record: unidle:gpu_kernel_time:ratio
        expr: |
          max without (container, exported_container, exported_namespace, exported_pod) (
            label_replace(
              label_replace(
                DCGM_FI_DEV_GPU_UTIL{collector="unidle"} / 100 or DCGM_FI_PROF_GR_ENGINE_ACTIVE{collector="unidle"},
                "pod", "$1", "exported_pod", "(.+)"),
              "namespace", "$1", "exported_namespace", "(.+)"))

      # Video is encoded and decoded without kernels.
      # Where two Slurm clusters share this Prometheus, add the label that tells them apart.
      - alert: UnidleJobIdle
        expr: |
          max by (hpc_job) (unidle:gpu_kernel_time:ratio{hpc_job!=""}) < 0.05
            unless on (hpc_job) (
              DCGM_FI_DEV_ENC_UTIL{collector="unidle"} >= 5 or DCGM_FI_DEV_DEC_UTIL{collector="unidle"} >= 5)
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "Job {{ $labels.hpc_job }} has left its GPUs idle for an hour."

      - alert: UnidlePodIdle
        expr: |
          max by (namespace, pod, pod_uid) (unidle:gpu_kernel_time:ratio{pod_uid!=""}) < 0.05
            unless on (pod_uid) (
              DCGM_FI_DEV_ENC_UTIL{collector="unidle"} >= 5 or DCGM_FI_DEV_DEC_UTIL{collector="unidle"} >= 5)
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "Pod {{ $labels.namespace }}/{{ $labels.pod }} has left its GPUs idle for an hour."
