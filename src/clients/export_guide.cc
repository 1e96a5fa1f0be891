#include "clients/export_guide.h"

#include "base/escape.h"
#include "clients/slurm.h"

namespace unidle {

std::string ExportGuide() {
  std::string guide = R"(# Run the parts that fit your cluster in an empty folder, copy the folder to any
# machine that has unidle, and run: unidle audit FOLDER --from 30d
# These commands only read.

# Slurm, as root or an operator, so that every user's jobs show.
export SLURM_TIME_FORMAT=%s
)";
  for (const SlurmExport& wanted : SlurmExports("now-30days", "now")) {
    for (const std::string& argument : wanted.arguments) {
      guide += ForShell(argument) + " ";
    }
    // A job's listing has its command and folders, which an audit does not need.
    if (wanted.file == "queue.txt") {
      guide += "| grep -Ev '^ *(Command|WorkDir|Std(Err|In|Out)|SubmitLine|Comment)=' ";
    }
    guide += "> " + wanted.file + "\n";
  }
  return guide + R"(
# Kubernetes. This is one moment; its history is in kube-state-metrics, below.
# Pod objects hold their environment variables, so treat the file as a secret.
kubectl get nodes -o json > k8s-nodes.json
kubectl get pods --all-namespaces -o json > k8s-pods.json

# Prometheus: dcgm-exporter's samples and kube-state-metrics', a day to a file.
PROMETHEUS=${PROMETHEUS:-http://localhost:9090}
for metric in DCGM_FI_DEV_{GPU_UTIL,FB_USED,FB_FREE,POWER_USAGE,POWER_MGMT_LIMIT,XID_ERRORS,ECC_DBE_VOL_TOTAL} \
    DCGM_FI_PROF_{GR_ENGINE_ACTIVE,SM_ACTIVE,SM_OCCUPANCY,PIPE_TENSOR_ACTIVE,DRAM_ACTIVE} \
    kube_pod_{info,created,start_time,completion_time,status_phase,status_scheduled_time,status_ready_time} \
    kube_pod_{container_resource_requests,init_container_resource_requests,labels,annotations} \
    kube_node_{status_capacity,status_allocatable,status_condition,spec_unschedulable,labels,annotations}; do
  for day in $(seq 0 29); do
    curl -fsSG "$PROMETHEUS/api/v1/query" --data-urlencode "query=${metric}[1d] offset $((day * 86400 + 1))s" |
      gzip > "$metric-$day.json.gz"
  done
done

# With no Prometheus, log each node for some days. The file's name tells the node.
# TZ=UTC nvidia-smi --format=csv -l 30 > "$(hostname -s).csv" \
#   --query-gpu=timestamp,uuid,index,name,utilization.gpu,memory.used,memory.total,power.draw,power.limit
)";
}

}  // namespace unidle
