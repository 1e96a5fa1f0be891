#pragma once

#include <string_view>

namespace unidle::reclaim {

// Opens the warning that reclaim adds to a Slurm job's comment.
constexpr std::string_view kWarningOpening = "[unidle: ";

// A job that saves itself reads this, so as not to requeue what the operator means to end.
constexpr bool WarnsOfCancelling(std::string_view comment) {
  const std::size_t at = comment.rfind(kWarningOpening);
  return at != std::string_view::npos && comment.substr(at).contains(" will be cancelled ");
}

}  // namespace unidle::reclaim
