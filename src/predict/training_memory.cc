#include "predict/training_memory.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <numeric>

#include "predict/activations.h"

namespace unidle::predict {
namespace {

using Ids = std::vector<MemoryTrace::Id>;
using Sizes = std::vector<double>;

double Sum(const Sizes& sizes) { return std::accumulate(sizes.begin(), sizes.end(), 0.0); }

// What a rank holds for some parameters, in bytes.
struct State {
  double weights = 0;
  double gradients = 0;
  double master = 0;
  double moments = 0;
  double buckets = 0;          // DistributedDataParallel's own copy of the gradients.
  double optimizer_copy = 0;   // Made and freed in each step.
  double cast = 0;             // Autocast's 16-bit copy, from the forward pass until the backward one.
  double gathered = 0;         // The whole of sharded weights.
  double fresh_gradients = 0;  // As the backward pass makes them, before they are added or scattered.

  void Add(const State& other, double times = 1) {
    for (double State::* field : {&State::weights, &State::gradients, &State::master, &State::moments, &State::buckets,
                                  &State::optimizer_copy, &State::cast, &State::gathered, &State::fresh_gradients}) {
      this->*field += times * other.*field;
    }
  }
};

State StateOf(const Job& job, const Parameters& parameters, bool are_experts) {
  const Framework& framework = job.recipe.framework;
  const double ranks = job.Replicas(are_experts).size;
  const double trained = parameters.trained;
  const auto share = [&](int from_zero) { return job.layout.zero >= from_zero ? trained / ranks : trained; };
  const bool keeps_whole_gradients = job.layout.zero >= 2 && job.layout.pp > 1;
  State state{.weights = (trained * job.WeightBytes() + parameters.frozen_bytes) / (job.ShardsWeights() ? ranks : 1),
              .gradients = (share(2) + (keeps_whole_gradients ? trained : 0)) * job.GradientBytes(),
              .master = share(1) * job.MasterBytes(),
              .moments = share(1) * job.MomentBytes(),
              .cast = job.Autocasts() ? 2 * trained : 0,
              .gathered = job.ShardsWeights() ? job.GatheredBytes(parameters) : 0,
              .fresh_gradients = trained * (job.Autocasts() ? 4 : job.recipe.ElementBytes())};
  if (job.recipe.optimizer_in_backward) {
    state.gradients = 0;
  }
  if (job.layout.zero < 2 && ranks > 1 && framework.master_bytes == 0) {
    state.buckets = trained * job.GradientBytes();
  } else if (ranks > 1 && framework.adds_gradients_late) {
    state.buckets = state.fresh_gradients;
  }
  if (!framework.fused_optimizer && job.recipe.optimizer == Optimizer::kAdamW && !job.recipe.optimizer_in_backward) {
    state.optimizer_copy = state.moments / 2;
  } else if (job.MasterBytes() > job.GradientBytes()) {
    state.optimizer_copy = state.master;  // The gradients in FP32.
  }
  return state;
}

// A layer, or what comes before or after all layers.
struct Unit {
  std::vector<State> matrices;
  State all;
  Activations activations;

  void Hold(const State& state) {
    matrices.push_back(state);
    all.Add(state);
  }
  // Sharded gradients wait for the whole unit and are copied to be sent. Others are added a matrix at a time.
  [[nodiscard]] double FreshGradients(const Job& job) const {
    return job.layout.zero >= 2 ? all.fresh_gradients * (1 + job.recipe.framework.reduce_bytes / 2)
                                : std::ranges::max(matrices, {}, &State::fresh_gradients).fresh_gradients;
  }
};

Unit LayerUnit(const Job& job, const Block& block) {
  Unit unit{.activations = LayerActivations(job, block)};
  unit.matrices.reserve(block.linears.size() + 1);
  for (const Linear& linear : block.linears) {
    unit.Hold(StateOf(job, job.Of(block, linear), linear.is_expert));
  }
  unit.Hold(StateOf(job, job.Plain(block.vector_parameters), false));
  return unit;
}

Unit EmbeddingUnit(const Job& job, const Job::Stage& stage) {
  Unit unit;
  State state = StateOf(job, job.Embedding(stage), false);
  state.cast = job.network.tied && stage.last ? state.cast : 0;
  unit.Hold(state);
  return unit;
}

Unit HeadUnit(const Job& job, const Job::Stage& stage) {
  Unit unit{.activations = stage.last ? HeadActivations(job) : Activations{}};
  unit.Hold(StateOf(job, job.Head(stage), false));
  return unit;
}

class Tracer {
 public:
  Tracer(const Job& job, const Job::Stage& stage) : job_(job), in_flight_(job.InFlight(stage)) {
    kinds_.reserve(job.network.blocks.size() + 2);
    for (const Block& block : job.network.blocks) {
      kinds_.push_back(LayerUnit(job, block));
    }
    units_.push_back({&kinds_.emplace_back(EmbeddingUnit(job, stage)), true});
    for (std::size_t layer = stage.begin; layer < stage.end; ++layer) {
      units_.push_back({&kinds_[job.network.layers[layer]], false});
    }
    units_.push_back({&kinds_.emplace_back(HeadUnit(job, stage)), true});
  }

  MemoryTrace Run() && {
    MakeForAll(&State::weights, MemoryPart::kWeights);
    MakeForAll(&State::master, MemoryPart::kOptimizer);
    MakeForAll(&State::buckets, MemoryPart::kBuffers);
    if (job_.recipe.framework.gradient_buffer) {
      MakeForAll(&State::gradients, MemoryPart::kGradients);
    }
    for (int step = 0; step < 2; ++step) {
      RunMicroBatches();
      for (int moment = 0; moment < 2 && step == 0; ++moment) {
        MakeForAll(&State::moments, MemoryPart::kOptimizer, 0.5);
      }
      Ids copies = MakeForAll(&State::optimizer_copy, MemoryPart::kOptimizer);
      Free(copies);
      for (Held& held : units_) {
        Free(held.gradients);
      }
    }
    return std::move(trace_);
  }

 private:
  struct Held {
    const Unit* unit;
    bool is_end;
    Ids gradients;
    Ids copies;  // Gathered or cast weights.
  };

  void Make(const Sizes& sizes, MemoryPart part, Ids& ids) {
    for (const double bytes : sizes) {
      ids.push_back(trace_.Make(bytes, part));
    }
  }
  void Make(const Unit& unit, double State::* field, MemoryPart part, Ids& ids, double share = 1) {
    for (const State& matrix : unit.matrices) {
      if (matrix.*field > 0) {
        ids.push_back(trace_.Make(matrix.*field * share, part));
      }
    }
  }
  Ids MakeForAll(double State::* field, MemoryPart part, double share = 1) {
    Ids ids;
    for (const Held& held : units_) {
      Make(*held.unit, field, part, ids, share);
    }
    return ids;
  }
  void Free(Ids& ids) {
    for (; !ids.empty(); ids.pop_back()) {
      trace_.Free(ids.back());
    }
  }

  void Copy(Held& held) {
    if (held.copies.empty()) {
      Make({held.unit->all.gathered}, MemoryPart::kBuffers, held.copies);
      Make(*held.unit, &State::cast, MemoryPart::kBuffers, held.copies);
    }
  }

  // An interleaved stage holds a fraction of one more micro-batch: the first `share` of its layers.
  std::vector<Ids> Forward(double share) {
    std::vector<Ids> kept(units_.size());
    Ids passing;
    Copy(units_.back());
    for (std::size_t at = 0; static_cast<double>(at) < share * static_cast<double>(units_.size()); ++at) {
      Held& held = units_[at];
      Copy(held);
      if (job_.Reshards() && at + 1 < units_.size()) {
        Copy(units_[at + 1]);
      }
      Make(held.unit->activations.passing, MemoryPart::kActivations, passing);
      Make(held.unit->activations.rebuilt, MemoryPart::kActivations, passing);
      Make(held.unit->activations.kept, MemoryPart::kActivations, kept[at]);
      Free(passing);
      if (job_.Reshards() && !held.is_end) {
        Free(held.copies);
      }
    }
    return kept;
  }

  void Backward(std::vector<Ids>& kept, bool is_last) {
    Ids passing;
    Ids unadded;
    for (std::size_t at = units_.size(); at-- > 0;) {
      Held& held = units_[at];
      Copy(held);
      if (job_.Reshards() && at > 0) {
        Copy(units_[at - 1]);
      }
      Make(held.unit->activations.rebuilt, MemoryPart::kActivations, passing);
      Make(held.unit->activations.gradients, MemoryPart::kActivations, passing);
      if (held.is_end) {
        Free(passing);
      }
      if (job_.recipe.framework.adds_gradients_late) {
        Make(*held.unit, &State::fresh_gradients, MemoryPart::kGradients, unadded);
      } else {
        Make({held.unit->FreshGradients(job_)}, MemoryPart::kGradients, passing);
      }
      Free(passing);
      Free(kept[at]);
      if (held.gradients.empty() && !job_.recipe.framework.gradient_buffer) {
        Make(*held.unit, &State::gradients, MemoryPart::kGradients, held.gradients);
      }
      if (is_last) {
        Free(held.copies);
      }
    }
    Free(unadded);
  }

  // One more than are in flight shows the steady state, in which gradients exist during a forward pass.
  void RunMicroBatches() {
    const int ahead = static_cast<int>(std::ceil(in_flight_));
    std::deque<std::vector<Ids>> waiting;
    for (int batch = 0; batch < ahead; ++batch) {
      waiting.push_back(Forward(std::min(1.0, in_flight_ - batch)));
    }
    for (int more = job_.layout.accumulation > ahead ? 1 : 0; !waiting.empty(); --more) {
      Backward(waiting.front(), waiting.size() == 1 && (more <= 0 || job_.layout.pp == 1));
      waiting.pop_front();
      if (more > 0) {
        waiting.push_back(Forward(1));
      }
    }
  }

  const Job& job_;
  double in_flight_;
  std::vector<Unit> kinds_;
  std::vector<Held> units_;
  MemoryTrace trace_;
};

}  // namespace

RoughPeak RoughTrainingPeak(const Job& job) {
  struct Sums {
    State state;
    double kept;
    double working;
  };
  std::vector<Sums> kinds;
  for (const Block& block : job.network.blocks) {
    const Unit unit = LayerUnit(job, block);
    const Activations& tensors = unit.activations;
    const double copies = job.Reshards() ? 2 * unit.all.gathered : 0;
    kinds.push_back({unit.all, Sum(tensors.kept),
                     Sum(tensors.rebuilt) + Sum(tensors.gradients) + unit.FreshGradients(job) + copies});
    kinds.back().state.gathered *= job.Reshards() ? 0 : 1;
  }
  RoughPeak peak;
  for (const Job::Stage& stage : job.Stages()) {
    Sums all{};
    for (std::size_t kind = 0; kind < kinds.size(); ++kind) {
      const double layers = job.LayersOfKind(stage, kind);
      all.state.Add(kinds[kind].state, layers);
      all.kept += layers * kinds[kind].kept * job.InFlight(stage);
      all.working = std::max(all.working, layers > 0 ? kinds[kind].working : 0);
    }
    if (stage.first) {
      all.state.Add(EmbeddingUnit(job, stage).all);
    }
    if (stage.last) {
      const Unit head = HeadUnit(job, stage);
      const Activations& tensors = head.activations;
      all.state.Add(head.all);
      all.working = std::max(all.working, Sum(tensors.kept) + std::max(Sum(tensors.passing), Sum(tensors.gradients)));
    }
    const State& state = all.state;
    const bool early_gradients = job.recipe.framework.gradient_buffer || job.layout.accumulation > job.InFlight(stage);
    const double in_pass =
        all.kept + all.working + state.cast + state.gathered + (early_gradients ? state.gradients : 0);
    const double bytes = state.weights + state.master + state.moments + state.buckets +
                         std::max(in_pass, state.gradients + state.optimizer_copy);
    peak = bytes > peak.bytes ? RoughPeak{bytes, stage} : peak;
  }
  return peak;
}

MemoryTrace TraceTraining(const Job& job, const Job::Stage& stage) { return Tracer(job, stage).Run(); }

}  // namespace unidle::predict
