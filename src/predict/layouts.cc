#include "predict/layouts.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace unidle::predict {
namespace {

using Values = std::vector<int>;

constexpr int kLargestMicroBatch = 1024;
constexpr double kShortestPiece = 8192;  // Of a sequence under context parallelism.

bool Divides(int part, double whole) { return std::fmod(whole, part) == 0; }

class Enumerator {
 public:
  Enumerator(const Training& training, const Machine& machine, const std::function<bool(const Layout&)>& visit)
      : training_(training),
        given_(training.given),
        network_(training.network),
        machine_(machine),
        visit_(visit),
        layers_(static_cast<int>(network_.layers.size())),
        // Adapters and Transformers' own models are trained with data parallelism alone.
        cuts_(!given_.IsWhole() && !training.recipe.framework.hub_code && training.recipe.method == Method::kFull) {}

  std::string Run() {
    layout_.stages = given_.stages;
    for (const int tp : Choices(given_.tp, cuts_ ? std::min(8, machine_.gpus_per_node) : 1)) {
      for (const int cp :
           Choices(given_.cp, cuts_ ? static_cast<int>(training_.recipe.sequence / kShortestPiece) : 1)) {
        for (const int pp : Stages()) {
          layout_.tp = tp;
          layout_.cp = cp;
          layout_.pp = pp;
          if (Allowed()) {
            Shard();
          }
        }
      }
    }
    return visited_ ? "" : obstacle_;
  }

 private:
  static Values Choices(std::optional<int> given, int most) {
    Values values{given.value_or(1)};
    while (!given && values.back() * 2 <= most) {
      values.push_back(values.back() * 2);
    }
    return values;
  }

  [[nodiscard]] Values Stages() const {
    Values values{given_.pp.value_or(1)};
    for (int pp = 2; !given_.pp && cuts_ && pp <= std::min({layers_ / 2, machine_.gpus, 32}); ++pp) {
      values.push_back(pp);
    }
    return values;
  }

  // The first obstacle is that of the plainest layout, so it is about what was given.
  template <typename... Arguments>
  bool Refuse(fmt::format_string<Arguments...> text, Arguments&&... arguments) {
    if (obstacle_.empty()) {
      obstacle_ = fmt::format(text, std::forward<Arguments>(arguments)...);
    }
    return false;
  }

  bool Allowed() {
    const int replica = layout_.tp * layout_.cp * layout_.pp;
    if (machine_.gpus % replica != 0) {
      return Refuse("a replica takes {} GPUs, and {} cannot be shared among such replicas", replica, machine_.gpus);
    }
    layout_.dp = machine_.gpus / replica;
    for (const Block& block : network_.blocks) {
      if (!Divides(layout_.tp, block.heads) || (!given_.tp && !Divides(layout_.tp, block.kv_heads))) {
        return Refuse("{} attention heads cannot be shared among {} GPUs", block.heads, layout_.tp);
      }
    }
    if (layout_.pp > layers_) {
      return Refuse("{} layers cannot fill {} stages", layers_, layout_.pp);
    }
    const bool implied = training_.recipe.framework.sequence_parallel || !given_.IsWhole();
    layout_.sequence_parallel = layout_.tp > 1 && (given_.sequence_parallel || implied);
    return true;
  }

  [[nodiscard]] Values Zeros() const {
    if (given_.zero || layout_.dp * layout_.cp == 1) {
      return {given_.zero.value_or(0)};
    }
    if (training_.recipe.framework.highest_zero == 1) {
      return {1};
    }
    // A pipeline keeps its gathered weights, so 3 is the same as 2.
    return layout_.pp > 1 ? Values{1, 2} : Values{0, 1, 2, 3};
  }

  void Shard() {
    const double experts = std::ranges::max(network_.blocks, {}, &Block::experts).experts;
    for (const int ep : Choices(given_.ep, cuts_ && experts > 0 ? layout_.dp : 1)) {
      layout_.ep = ep;
      if (layout_.dp % ep != 0 || !Divides(ep, experts)) {
        Refuse("{} experts on {} data-parallel ranks cannot be spread over {}", experts, layout_.dp, ep);
        continue;
      }
      for (const int zero : Zeros()) {
        layout_.zero = zero;
        for (const Recompute recompute : {Recompute::kNone, Recompute::kSelective, Recompute::kFull}) {
          layout_.recompute = recompute;
          if (given_.recompute ? recompute == *given_.recompute : Helps(recompute)) {
            Batch();
          }
        }
      }
    }
  }

  // Transformers has no selective recomputation, and Megatron's saves nothing beside a fused kernel.
  [[nodiscard]] bool Helps(Recompute recompute) const {
    const Recipe& recipe = training_.recipe;
    return recompute != Recompute::kSelective ||
           (!recipe.framework.hub_code && (recipe.framework.selective_by_operator || recipe.IsEager()));
  }

  // The samples of a step on one rank; 0 if there is no such number.
  int ShareOfBatch() {
    const int batch = training_.global_batch.value_or(training_.usual_batch);
    const int share = (batch + layout_.dp - 1) / layout_.dp;
    const double most =
        training_.global_batch ? batch : (training_.batch_may_grow || given_.accumulation ? INFINITY : 1.5 * batch);
    if (share * layout_.dp > most) {
      Refuse("a batch of {} cannot be shared among {} replicas", batch, layout_.dp);
      return 0;
    }
    return share;
  }

  void Batch() {
    const int share = ShareOfBatch();
    const bool exact = training_.global_batch.has_value();
    const bool is_fixed = given_.micro_batch || (exact && given_.accumulation);
    const int first = given_.micro_batch.value_or(is_fixed ? std::max(1, share / given_.accumulation.value_or(1)) : 1);
    for (int size = first; share > 0; size = NextSize(size, share)) {
      layout_.micro_batch = size;
      layout_.accumulation = given_.accumulation.value_or((share + size - 1) / size);
      if (exact && size * layout_.accumulation != share) {
        Refuse("a replica's part of the batch is {}, which is not {} x a micro-batch of {}", share,
               layout_.accumulation, size);
      } else if (!Interleave()) {
        return;
      }
      if (is_fixed || size >= std::min(share, kLargestMicroBatch)) {
        return;
      }
    }
  }

  // A divisor of the share, at least half as large again.
  static int NextSize(int size, int share) {
    int next = size + (size + 1) / 2;
    while (next < share && share % next != 0) {
      ++next;
    }
    return std::min(next, share);
  }

  bool Interleave() {
    bool go_on = false;
    const bool may = cuts_ && layout_.pp > 1 && layout_.stages.empty() && layout_.accumulation % layout_.pp == 0 &&
                     training_.recipe.framework.split != StageSplit::kFirstPastShare;
    for (const int chunks : Choices(given_.interleave, may ? std::min(4, layers_ / layout_.pp / 2) : 1)) {
      layout_.interleave = layout_.pp > 1 ? chunks : 1;
      if (layout_.interleave * layout_.pp > layers_) {
        return Refuse("{} layers cannot fill {} chunks", layers_, chunks * layout_.pp);
      }
      if (given_.interleave || chunks == 1 || layers_ % (chunks * layout_.pp) == 0) {
        visited_ = true;
        go_on |= visit_(layout_);
      }
    }
    return go_on;
  }

  const Training& training_;
  const Given& given_;
  const Network& network_;
  const Machine& machine_;
  const std::function<bool(const Layout&)>& visit_;
  int layers_;
  bool cuts_;
  Layout layout_;
  bool visited_ = false;
  std::string obstacle_;
};

}  // namespace

std::string ForEachLayout(const Training& training, const Machine& machine,
                          const std::function<bool(const Layout&)>& visit) {
  return Enumerator(training, machine, visit).Run();
}

}  // namespace unidle::predict
