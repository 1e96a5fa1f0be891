#include "advice/fixes.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/escape.h"
#include "base/text.h"

namespace unidle::fixes {
namespace {

bool OnKubernetes(const History& history) {
  const auto is_pod = [](const Run& run) { return run.id.contains('/'); };
  return history.scheduler == Scheduler::kKubernetes ||
         (history.scheduler == Scheduler::kUnknown && std::ranges::any_of(history.runs, is_pod));
}

std::string OrElse(const std::string& text, const char* placeholder) {
  return text.empty() ? placeholder : ForShell(text);
}

std::string Namespace(const History& history, const Run* example) {
  return OrElse(example == nullptr ? "" : history.Text(example->account), "NAMESPACE");
}

// With no policy named, unidle's would be tried on top of the fix.
std::string Simulate(const std::string& levers) {
  return fmt::format("unidle simulate SOURCES {}{}  # tries it", levers,
                     levers.starts_with("--policy") ? "" : " --policy backfill");
}

std::string Shadow(const char* what) {
  return fmt::format("unidle schedule --shadow --duration 1h  # what {} would gain", what);
}

std::string Probe(const char* what) { return fmt::format("unidle run --probe -- python train.py  # says {}", what); }

}  // namespace

std::string Reclaim(const History& history, bool interactive) {
  return fmt::format("unidle reclaim {} --prometheus URL --idle-for 1h --kind {}",
                     OnKubernetes(history) ? "--kubernetes" : "--slurm",
                     interactive ? "interactive" : "batch,training");
}

Lines LimitInteractiveTime(const History& history, const Run* example) {
  if (OnKubernetes(history)) {
    return {Reclaim(history, true), "jupyter lab --ServerApp.shutdown_no_activity_timeout=3600",
            "# and in jupyter_server_config.py: c.MappingKernelManager.cull_idle_timeout = 3600",
            "kubectl get pods -o wide -n " + Namespace(history, example)};
  }
  return {"sacctmgr add qos interactive MaxWall=8:00:00 MaxTRESPerUser=gres/gpu=1",
          "# and in slurm_job_submit() of job_submit.lua:",
          "# if not job_desc.script then job_desc.qos = \"interactive\" end", Reclaim(history, true)};
}

Lines LimitIdleTime(const History& history, const Run* example) {
  const std::string id = example == nullptr ? "" : example->id;
  if (id.contains('/')) {
    return {fmt::format("kubectl describe -n {} {}", Namespace(history, example),
                        ForShell("pod/" + std::string(Cut(id, '/').second))),
            Reclaim(history, false)};
  }
  if (history.snapshot) {
    return {id.empty() ? "nvidia-smi --query-compute-apps=pid,name,used_memory --format=csv"
                       : "scontrol show job " + ForShell(id),
            Reclaim(history, false)};
  }
  return {"prep=$(sbatch --parsable prepare.sh)  # the CPU part, with no GPU",
          "sbatch --dependency=afterok:\"$prep\" --gpus=1 train.sh", Reclaim(history, false)};
}

Lines RequestFewerGpus(const History& history, const Run* example, int gpus_used) {
  const std::string launch = "torchrun --nproc-per-node=gpu train.py  # or use every GPU that is asked for";
  const std::string check = Probe("which GPUs it uses");
  if (OnKubernetes(history)) {
    return {fmt::format("kubectl set resources -n {} deploy/NAME --limits=nvidia.com/gpu={}",
                        Namespace(history, example), gpus_used),
            launch, check};
  }
  if (gpus_used == 0) {
    return {"#SBATCH --gres=none", "python -c 'import torch; assert torch.cuda.is_available()'  # or fail at once",
            check};
  }
  return {fmt::format("#SBATCH --gpus={}", gpus_used), launch, check};
}

Lines ShareGpu(const History& history) {
  if (OnKubernetes(history)) {
    return {"sharing: {timeSlicing: {resources: [{name: nvidia.com/gpu, replicas: 4}]}}",
            "# in the NVIDIA device plugin's configuration", Simulate("--share time-slicing")};
  }
  return {"#SBATCH --gres=shard:1", "# once gres.conf has Name=shard Count=<4 a GPU>, and slurm.conf lists shard in",
          "# GresTypes and in each node's Gres", Simulate("--share time-slicing")};
}

Lines FeedGpu() {
  return {"DataLoader(data, num_workers=8, pin_memory=True, persistent_workers=True)", "#SBATCH --cpus-per-gpu=8",
          "unidle run -- python train.py  # says if slow storage is the cause, which --stage cures"};
}

Lines SaveInBackground() {
  return {"torch.distributed.checkpoint.async_save(state, checkpoint_id=path)",
          "unidle run -- python train.py  # says if slow storage is the cause, which --drain cures"};
}

Lines StartWarm(const History& history) {
  const std::string restore =
      "unidle run --criu --checkpoint-dir FOLDER --warm-start URL -- COMMAND  # or this, as root";
  if (!OnKubernetes(history)) {
    return {"export HF_HOME=/local/scratch/huggingface  # a node-local disk", restore};
  }
  return {"volumes: [{name: models, hostPath: {path: /var/cache/models}}]",
          "# and in the autoscaler: behavior: {scaleDown: {stabilizationWindowSeconds: 1800}}", restore};
}

Lines UseSmallerGpu(const History& history, const std::string& smaller_type) {
  const std::string choose = "unidle plan -- python train.py  # names the cheapest GPU that holds it";
  if (smaller_type.empty()) {
    return {OnKubernetes(history) ? "kubectl label node NODE nvidia.com/mig.config=all-balanced --overwrite"
                                  : "nvidia-smi mig -lgip  # the MIG slices that this card can be cut into",
            Simulate("--share mig"), choose};
  }
  if (OnKubernetes(history)) {
    return {fmt::format("nodeSelector: {{nvidia.com/gpu.product: {}}}", ForJson(smaller_type)), choose};
  }
  return {"#SBATCH " + ForShell("--gpus=" + smaller_type + ":1"), choose};
}

Lines EndHangs() {
  return {"export TORCH_NCCL_ASYNC_ERROR_HANDLING=1 TORCH_NCCL_ENABLE_MONITORING=1",
          "torch.distributed.init_process_group(timeout=datetime.timedelta(minutes=10))",
          Probe("whether ranks wait for each other")};
}

Lines SurviveFailures(const History& history) {
  const std::string saving = "unidle run --checkpoint-signal USR1 -- python train.py  # saves on USR1";
  const std::string restart = "torchrun --max-restarts=3 train.py  # resuming from the last checkpoint";
  if (OnKubernetes(history)) {
    return {saving, "terminationGracePeriodSeconds: 300", restart};
  }
  return {"srun " + saving, "#SBATCH --requeue --open-mode=append", restart};
}

Lines ShortenTimeLimit(const History& history, Duration limit) {
  const auto minutes =
      std::max<std::int64_t>(10, (std::chrono::ceil<std::chrono::minutes>(limit).count() + 9) / 10 * 10);
  if (OnKubernetes(history)) {
    return {fmt::format("activeDeadlineSeconds: {}", minutes * 60), Simulate("--tight-limits 2")};
  }
  return {fmt::format("#SBATCH --time={}:{:02}:00", minutes / 60, minutes % 60), Simulate("--tight-limits 2")};
}

Lines ReserveCpus(const History& history, const Node& node, double cpus_per_gpu) {
  if (OnKubernetes(history)) {
    return {
        Shadow("keeping CPUs for GPUs"),
        fmt::format("kubectl taint {} nvidia.com/gpu=present:NoSchedule", ForShell("node/" + history.Text(node.name))),
        "# or that; GPU pods need the matching toleration first; ExtendedResourceToleration adds it"};
  }
  const std::string left =
      node.cpus ? fmt::format("{:.0f}", std::max(1.0, std::floor(*node.cpus - cpus_per_gpu * ToGpus(node.gpus))))
                : "CPUS_TO_SPARE";
  return {fmt::format("scontrol update PartitionName=CPU_PARTITION MaxCPUsPerNode={}", left),
          "# for a partition of its own that CPU-only jobs use on these nodes",
          fmt::format("# Slurm 24.05 and later, in slurm.conf: NodeName={} RestrictedCoresPerGPU={:.0f}",
                      ForShell(history.Text(node.name)), cpus_per_gpu),
          Simulate(fmt::format("--reserve-cpus {:.0f}", cpus_per_gpu))};
}

Lines FillNodesInTurn() {
  return {"SchedulerParameters=bf_busy_nodes  # add in slurm.conf",
          "# and give like nodes rising Weight= values, so that Slurm fills them in turn;",
          "# take CR_LLN out of SelectTypeParameters, and LLN=YES off partitions"};
}

Lines PackJobs(const History& history) {
  if (OnKubernetes(history)) {
    return {Shadow("its packing"), "unidle schedule --defragment  # the moves that would free whole nodes",
            "scoringStrategy: {type: MostAllocated, resources: [{name: nvidia.com/gpu}]}",
            "# or that, in the NodeResourcesFit arguments of kube-scheduler's configuration"};
  }
  Lines lines = FillNodesInTurn();
  lines.push_back(Simulate("--placement tightest"));
  return lines;
}

Lines SharePartitions(const std::string& busy, const std::string& idle) {
  return {"#SBATCH " + ForShell("--partition=" + busy + "," + idle),
          "# or a preemptible partition over all nodes, in slurm.conf:",
          "# PartitionName=scavenge Nodes=ALL PriorityTier=0 PreemptMode=REQUEUE", Simulate("--pool shared")};
}

Lines LendQuota(const History& history) {
  if (OnKubernetes(history)) {
    return {"kubectl describe resourcequota --all-namespaces",
            "unidle schedule --shadow --duration 1h --queue NAMESPACE,quota=GPUS  # a quota that lends"};
  }
  return {"sacctmgr add qos scavenge Priority=0 UsageFactor=0 PreemptMode=requeue",
          "sacctmgr modify qos normal set Preempt+=scavenge", "# with PreemptType=preempt/qos in slurm.conf",
          Simulate("--quotas drop")};
}

Lines ReleaseReservations() {
  return {"scontrol update ReservationName=NAME Flags+=PURGE_COMP=30:00", Simulate("--reservations drop")};
}

Lines ImproveBackfill(const History& history) {
  if (OnKubernetes(history)) {
    return {Shadow("its backfill"), "kubectl get events -A --field-selector reason=FailedScheduling"};
  }
  return {"SchedulerParameters=bf_continue,bf_max_job_test=5000  # add in slurm.conf",
          "sdiag  # how deep backfill gets into the queue", Simulate("--policy unidle")};
}

Lines DrainNode(const History& history, const std::string& node) {
  Lines lines{OnKubernetes(history)
                  ? "kubectl cordon " + ForShell("node/" + node)
                  : fmt::format("scontrol update {} State=DRAIN Reason='keeps failing'", ForShell("NodeName=" + node)),
              "dcgmi diag -r 3  # on the node, once it is empty"};
  // A bare number would be a count of nodes.
  lines.push_back(Simulate("--remove-nodes " + ForShell(ParseInteger(node) ? "[" + node + "]" : node)));
  return lines;
}

}  // namespace unidle::fixes
