#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <functional>

#include "base/text.h"
#include "predict/plan.h"

namespace unidle::predict {
namespace {

constexpr int kMostGpus = 4096;
constexpr std::size_t kMostRemedies = 5;
constexpr int kMostRounds = 4;

std::string FlagsOf(const Given& given) {
  std::vector<std::string> flags;
  for (const auto& [flag, is_given] :
       std::initializer_list<std::pair<const char*, bool>>{{"--tp", given.tp.has_value()},
                                                           {"--pp", given.pp.has_value()},
                                                           {"--cp", given.cp.has_value()},
                                                           {"--ep", given.ep.has_value()},
                                                           {"--stages", !given.stages.empty()},
                                                           {"--interleave", given.interleave.has_value()},
                                                           {"--sequence-parallel", given.sequence_parallel},
                                                           {"--zero", given.zero.has_value()},
                                                           {"--micro-batch", given.micro_batch.has_value()},
                                                           {"--accumulation", given.accumulation.has_value()},
                                                           {"--recompute", given.recompute.has_value()}}) {
    if (is_given) {
      flags.emplace_back(flag);
    }
  }
  return Join(flags, ", ");
}

class Adviser {
 public:
  explicit Adviser(const Request& request) : request_(request) {}

  std::vector<Remedy> Run() && {
    if (request_.deadline_s || request_.budget) {
      Limits();
    }
    if (!remedies_.empty()) {
      return std::move(remedies_);
    }
    if (const auto* training = std::get_if<Training>(&request_.workload)) {
      OfTraining(*training);
    } else if (const auto* serving = std::get_if<Serving>(&request_.workload)) {
      OfServing(*serving);
    } else {
      Try("--allocator expandable_segments:True",
          [](Request& r) { std::get<DryRun>(r.workload).allocator.expandable_segments = true; });
    }
    if (remedies_.empty() && (request_.deadline_s || request_.budget)) {
      Request free = request_;
      free.deadline_s.reset();
      free.budget.reset();
      remedies_ = FindRemedies(free);
      for (Remedy& remedy : remedies_) {
        remedy.flags += ", with no --deadline and no --budget";
      }
    }
    return std::move(remedies_);
  }

 private:
  [[nodiscard]] std::optional<Option> Best(const std::function<void(Request&)>& change) const {
    Request changed = request_;
    change(changed);
    const Plan plan = Search(changed);
    return !plan.options.empty() && plan.options[0].estimate.memory.fits ? std::optional(plan.options[0])
                                                                         : std::nullopt;
  }

  bool Try(std::string flags, const std::function<void(Request&)>& change) {
    const std::optional<Option> best = remedies_.size() < kMostRemedies ? Best(change) : std::nullopt;
    if (best) {
      remedies_.push_back({std::move(flags), *best});
    }
    return best.has_value();
  }

  // The least that a limit can be, in whole steps. It bounds the top of a range, which need not be lowest for the
  // option that is best on average.
  [[nodiscard]] std::optional<double> Least(std::optional<double> Request::* limit, Goal goal, double step) const {
    std::optional<double> least;
    for (int round = 0; round < kMostRounds; ++round) {
      const auto best = Best([&](Request& r) {
        r.*limit = least ? std::optional(*least - step) : std::nullopt;
        r.goal = goal;
      });
      if (!best) {
        break;
      }
      least = step * std::ceil((goal == Goal::kTime ? best->seconds : best->cost).high / step);
    }
    return least;
  }

  void Limits() {
    if (const auto least = request_.deadline_s ? Least(&Request::deadline_s, Goal::kTime, 360) : std::nullopt) {
      Try(fmt::format("--deadline {:.1f}h", *least / 3600), [&](Request& r) { r.deadline_s = least; });
    }
    if (const auto least = request_.budget ? Least(&Request::budget, Goal::kCost, 1) : std::nullopt) {
      Try(fmt::format("--budget {:.0f}", *least), [&](Request& r) { r.budget = least; });
    }
    if (remedies_.empty()) {
      Try("no --deadline and no --budget", [](Request& r) { r.budget.reset(), r.deadline_s.reset(); });
    }
  }

  void MoreGpus() {
    const char* flag = request_.gpus ? "--gpus" : "--max-gpus";
    for (int gpus = 2 * request_.gpus.value_or(request_.most_gpus); gpus <= kMostGpus; gpus *= 2) {
      const auto change = [&](Request& r) { (r.gpus ? *r.gpus : r.most_gpus) = gpus; };
      if (Try(fmt::format("{} {}", flag, gpus), change)) {
        return;
      }
    }
  }

  void OfTraining(const Training& training) {
    const auto edit = [&](bool applies, std::string flags, const std::function<void(Training&)>& change) {
      return applies && Try(std::move(flags), [&](Request& r) { change(std::get<Training>(r.workload)); });
    };
    const Given& given = training.given;
    const Recipe& recipe = training.recipe;
    const bool any_given = given.tp || given.pp || given.zero || given.micro_batch || given.recompute;
    edit(any_given, "a searched layout: no " + FlagsOf(given), [](Training& t) { t.given = {}; });
    edit(recipe.IsEager(), "--attention flash", [](Training& t) { t.recipe.attention = Attention::kFlash; });
    edit(!recipe.IsMixed(), "--precision bf16", [](Training& t) { t.recipe.precision = NumberType::kBf16; });
    edit(training.precision_given && recipe.IsMixed() && recipe.precision != NumberType::kFp16, "--precision fp16",
         [](Training& t) { t.recipe.precision = NumberType::kFp16; });
    edit(!recipe.loss, "--loss chunked", [](Training& t) { t.recipe.loss = Loss::kChunked; });
    edit(recipe.optimizer == Optimizer::kAdamW, "--optimizer adamw-8bit",
         [](Training& t) { t.recipe.optimizer = Optimizer::kAdamW8Bit; });
    edit(training.global_batch.has_value(), "no --global-batch", [](Training& t) { t.global_batch.reset(); });
    MoreGpus();
    if (!edit(recipe.method == Method::kFull, "--method lora", [](Training& t) { t.SetMethod(Method::kLora); })) {
      edit(recipe.method != Method::kQlora, "--method qlora", [](Training& t) { t.SetMethod(Method::kQlora); });
    }
    for (int length = static_cast<int>(recipe.sequence) / 2; length >= 512 && training.network.fixed_sequence == 0;
         length /= 2) {
      const auto shorten = [&](Request& r) {
        std::get<Training>(r.workload).recipe.sequence = length;
        r.work = r.work_is_tokens ? *r.work * recipe.sequence / length : r.work;
      };
      if (Try(fmt::format("--seq-len {}", length), shorten)) {
        break;
      }
    }
  }

  void OfServing(const Serving& serving) {
    const auto edit = [&](bool applies, std::string flags, const std::function<void(Serving&)>& change) {
      return applies && Try(std::move(flags), [&](Request& r) { change(std::get<Serving>(r.workload)); });
    };
    const auto unlimit = [](Serving& s) { s.first_token_s.reset(), s.per_token_s.reset(); };
    const double bytes = BytesOf(serving.service.weights);
    edit(serving.batch > 1, "no --batch", [](Serving& s) { s.batch.reset(); });
    edit(BytesOf(serving.service.cache) > 1, "--kv-precision fp8",
         [](Serving& s) { s.service.cache = NumberType::kFp8; });
    if (!edit(bytes > 1, "--precision fp8", [](Serving& s) { s.service.weights = NumberType::kFp8; })) {
      edit(bytes >= 1, "--precision int4",
           [](Serving& s) { s.service.weights = NumberType::kFp4, s.service.unpacks = true; });
    }
    MoreGpus();
    edit(serving.first_token_s || serving.per_token_s, "no --ttft and no --tpot", unlimit);
    if (remedies_.empty() && (serving.first_token_s || serving.per_token_s)) {
      Request free = request_;
      unlimit(std::get<Serving>(free.workload));
      remedies_ = FindRemedies(free);
      for (Remedy& remedy : remedies_) {
        remedy.flags += ", with no --ttft and no --tpot";
      }
    }
  }

  const Request& request_;
  std::vector<Remedy> remedies_;
};

}  // namespace

std::vector<Remedy> FindRemedies(const Request& request) { return Adviser(request).Run(); }

}  // namespace unidle::predict
