#include "model/reclaim.h"

#include <algorithm>

namespace unidle::reclaim {

Winnings WonBy(std::span<const Entry> entries) {
  Winnings won;
  for (const Entry& entry : entries) {
    if (entry.step != Step::kReclaimed) {
      continue;
    }
    const Subject& job = entry.job;
    const Time end = entry.due.value_or(entry.time);
    const Duration left = Span{end, job.limit.value_or(kDistantFuture)}.length();
    const Duration idled = Span{entry.idle_since.value_or(end), end}.length();
    const auto add = [&](std::optional<double>& total, bool known, Duration length) {
      total = total && job.gpus && known ? std::optional(*total + (*job.gpus * Hours(length))) : std::nullopt;
    };
    ++won.jobs;
    won.jobs_without_ceiling += job.gpus && job.limit ? 0 : 1;
    add(won.gpu_hours, true, std::min(left, idled));
    add(won.most_gpu_hours, static_cast<bool>(job.limit), left);
  }
  return won;
}

}  // namespace unidle::reclaim
