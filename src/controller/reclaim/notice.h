#pragma once

#include <string>
#include <vector>

#include "base/error.h"
#include "controller/reclaim/job.h"
#include "controller/reclaim/rules.h"

// What owners are told, and the ways to tell them that do not go through the cluster.
namespace unidle::reclaim {

struct Notice {
  Step step = Step::kWarning;  // Or kWithdrawn, or kReclaimed.
  std::string case_id;
  Action action = Action::kCancel;
  Maybe<Time> due;
  std::string subject;
  std::string message;  // One line, with no text of the owner's.
};

Notice WarningFor(const Job& job, const Rule& rule, const Entry& opening, Time now);
// That the warning was withdrawn or the job stopped.
Notice OutcomeOf(const Entry& closing);

Status CallWebhook(const std::string& url, const Subject& job, const Notice& notice);
// The message is the command's standard input.
Status RunMailCommand(const std::vector<std::string>& command, const Subject& job, const Notice& notice);

}  // namespace unidle::reclaim
