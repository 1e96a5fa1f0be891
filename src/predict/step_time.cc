#include "predict/step_time.h"

#include <algorithm>
#include <cmath>

#include "predict/layer_time.h"

namespace unidle::predict {
namespace {

// Seconds to move a stage's parameters or gradients once among the ranks that hold the same ones.
struct Transfers {
  double gather = 0;
  double scatter = 0;
  double all_reduce = 0;
};

// One pipeline stage: for each micro-batch, and once in a step.
struct StageTime {
  StepTime each;
  StepTime once;
};

class StepTimer {
 public:
  StepTimer(const Job& job, const Machine& machine, const Constants& constants)
      : job_(job), constants_(constants), device_(*machine.gpu, constants), fabric_(machine, constants) {
    const LayerTimer timer(job, machine, constants);
    for (const Block& block : job.network.blocks) {
      Kind kind{timer.Layer(block)};
      Hold(job.Dense(block), false, kind);
      Hold(job.Experts(block), true, kind);
      kinds_.push_back(kind);
    }
    embedding_ = timer.Embedding();
    head_ = timer.Head();
  }

  [[nodiscard]] StageTime Of(const Job::Stage& stage) const {
    Kind ends;
    if (stage.first || stage.last) {
      Parameters parameters = job_.Embedding(stage);
      Hold(parameters += job_.Head(stage), false, ends);
      ends.passes += stage.first ? embedding_ : Passes{};
      ends.passes += stage.last ? head_ : Passes{};
    }
    Kind layers;
    for (std::size_t index = 0; index < kinds_.size(); ++index) {
      layers.Add(kinds_[index], job_.LayersOfKind(stage, index));
    }
    Kind all = layers;
    all.Add(ends, 1);
    const Passes& passes = all.passes;
    StageTime time;
    time.each.forward = passes.forward.compute;
    time.each.backward = passes.backward.compute + GradientUpkeep(all.trained);
    time.each.communication = passes.forward.communication + passes.backward.communication;
    AddReplication(layers, ends, std::max(1.0, static_cast<double>(stage.end - stage.begin)), time);
    // The host runs ahead of the GPU by whole layers, so only the sums matter.
    time.each.host = std::max(0.0, passes.forward.host + passes.backward.host - time.each.Total());
    time.each.communication += Handover();
    time.once.optimizer = OptimizerSeconds(job_.layout.zero >= 1 ? all.own : all.trained);
    if (job_.network.tied && stage.first != stage.last) {
      const double bytes = job_.Head({.last = true}).trained * job_.GradientBytes();
      time.once.communication += fabric_.Send(bytes, job_.PipelineGroup());
    }
    return time;
  }

 private:
  struct Kind {
    Passes passes;
    Transfers transfers;
    double trained = 0;
    double own = 0;  // This rank's shard of them.

    void Add(const Kind& other, double times) {
      passes += other.passes * times;
      transfers.gather += times * other.transfers.gather;
      transfers.scatter += times * other.transfers.scatter;
      transfers.all_reduce += times * other.transfers.all_reduce;
      trained += times * other.trained;
      own += times * other.own;
    }
  };

  void Hold(const Parameters& parameters, bool are_experts, Kind& kind) const {
    const Group group = job_.Replicas(are_experts);
    const double gathered =
        job_.ShardsWeights() ? job_.GatheredBytes(parameters) : parameters.trained * job_.WeightBytes();
    const double reduced = job_.recipe.IsMixed() ? job_.recipe.framework.reduce_bytes : 4;
    kind.trained += parameters.trained;
    kind.own += parameters.trained / group.size;
    kind.transfers.gather += fabric_.AllGather(gathered, group);
    kind.transfers.scatter += fabric_.AllGather(parameters.trained * reduced, group);
    kind.transfers.all_reduce += fabric_.AllReduce(parameters.trained * job_.GradientBytes(), group);
    if (job_.ShardsWeights() && job_.layout.pp == 1 && gathered > 0) {
      // Shards are copied into and out of the buffers that are sent, under hooks that cost like collectives.
      const Pass upkeep{device_.Stream(group.size > 1 ? 2 * gathered : 3 * gathered, 2), 0,
                        4 * constants_.host_collective_s};
      kind.passes += {upkeep, upkeep * 2};
    }
  }

  // Adding a micro-batch's gradients to those so far. A fused buffer takes them straight from the product.
  [[nodiscard]] double GradientUpkeep(double trained) const {
    const Framework& framework = job_.recipe.framework;
    if (job_.layout.zero >= 2 && job_.layout.pp == 1) {
      return 0;
    }
    const double passes =
        framework.gradient_buffer ? (framework.fused_activation ? 1.5 : 2.5) : 3 * (1 - 1.0 / job_.layout.accumulation);
    return device_.Stream(passes * trained * job_.GradientBytes(), 0);
  }

  void AddReplication(const Kind& layers, const Kind& ends, double count, StageTime& time) const {
    const Layout& layout = job_.layout;
    const double forward = time.each.forward + layers.passes.forward.communication;
    const double backward = time.each.backward + layers.passes.backward.communication;
    // The first transfer of a forward pass and the last of a backward one have nothing to run beside.
    const auto beside = [&](double of_layers, double of_ends, double cover) {
      return of_ends + of_layers / count + Exposed(of_layers * (1 - 1 / count), cover, constants_);
    };
    const Transfers& inner = layers.transfers;
    const Transfers& outer = ends.transfers;
    if (layout.zero >= 2) {
      const double gather = beside(inner.gather, outer.gather, forward);
      const double scatter = beside(inner.scatter + (job_.Reshards() ? inner.gather : 0), outer.scatter, backward);
      (layout.pp == 1 && job_.ShardsWeights() ? time.each : time.once).communication += gather;
      (layout.pp == 1 ? time.each : time.once).communication += scatter;
      return;
    }
    const Framework& framework = job_.recipe.framework;
    const bool overlaps = framework.overlaps_gradients || layout.pp == 1;
    // With a buffer and a sharded optimizer, each rank needs only its own part of the sum.
    const double share = layout.zero == 1 && framework.gradient_buffer && framework.overlaps_gradients ? 0.5 : 1;
    time.once.communication += beside(share * inner.all_reduce, share * outer.all_reduce, overlaps ? backward : 0);
    time.once.communication += layout.zero == 1 ? inner.gather + outer.gather : 0;
  }

  // Activations one way and gradients the other, for each chunk. A rank sends only its share of them.
  [[nodiscard]] double Handover() const {
    if (job_.layout.pp == 1) {
      return 0;
    }
    const double bytes = job_.Tokens() * job_.network.hidden * job_.recipe.ElementBytes() / job_.layout.tp;
    return 2 * job_.layout.interleave * (fabric_.Send(bytes, job_.PipelineGroup()) + constants_.host_collective_s);
  }

  [[nodiscard]] double OptimizerSeconds(double parameters) const {
    // Clipping reads the gradients twice and writes them once. Unfused, the update passes over the state three times.
    const double state = job_.WeightBytes() + job_.MasterBytes() + job_.MomentBytes();
    const double times = job_.recipe.framework.fused_optimizer ? 2 : 6;
    return device_.Stream(parameters * (4 * job_.GradientBytes() + times * state), 20);
  }

  const Job& job_;
  const Constants& constants_;
  Device device_;
  Fabric fabric_;
  std::vector<Kind> kinds_;
  Passes embedding_;
  Passes head_;
};

}  // namespace

// The expected largest of that many normal draws.
double SlowestOf(int gpus, const Constants& constants) {
  return 1 + constants.straggler * std::sqrt(2 * std::log(gpus));
}

StepTime TimeStep(const Job& job, const Machine& machine, const Constants& constants) {
  const StepTimer timer(job, machine, constants);
  StepTime busiest;
  StepTime once;
  double all = 0;
  for (const Job::Stage& stage : job.Stages()) {
    const StageTime time = timer.Of(stage);
    all += time.each.Total();
    busiest = time.each.Total() > busiest.Total() ? time.each : busiest;
    once = time.once.Total() > once.Total() ? time.once : once;
  }
  const double count = job.layout.accumulation;
  const double slowest = SlowestOf(machine.gpus, constants);
  return {.forward = count * busiest.forward * slowest,
          .backward = count * busiest.backward * slowest,
          .optimizer = once.optimizer,
          .communication = count * busiest.communication + once.communication,
          .bubble = (all - busiest.Total()) / job.layout.interleave,
          .host = count * busiest.host};
}

double ModelFlops(const Job& job) {
  const double sequence = job.recipe.sequence;
  const double passes = job.recipe.method == Method::kFull ? 3 : 2;
  return job.layout.GlobalBatch() * sequence *
         (passes * job.network.MatrixFlops(sequence) + 3 * job.network.AttentionFlops(sequence));
}

}  // namespace unidle::predict
