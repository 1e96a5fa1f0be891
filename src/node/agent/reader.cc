#include "node/agent/reader.h"

#include <sys/prctl.h>

#include <algorithm>
#include <csignal>

#include "base/service.h"
#include "clients/nvml_survey.h"

namespace unidle::node::agent {
namespace {

constexpr std::string_view kEndOfAnswer = ".";

// Sends the number of cards, or why there are none. Then each index is answered with samples and kEndOfAnswer.
void Serve(const File& channel) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  Result<NvmlSurvey> survey = NvmlSurvey::Open();
  if (!survey) {
    Send(channel, survey.error().message);
    return;
  }
  Send(channel, BytesOf(survey->count()));
  while (true) {
    const std::optional<std::string> question = Receive(channel, std::chrono::hours{1});
    if (!question) {
      continue;
    }
    const std::optional<int> index = FromBytes<int>(*question);
    if (!index) {
      return;
    }
    for (const DeviceSample& sample : survey->Read(*index)) {
      Send(channel, BytesOf(sample));
    }
    Send(channel, kEndOfAnswer);
  }
}

}  // namespace

Result<Reader> Reader::Start() { return Reader(UNIDLE_TRY(Helper::Start("unidle-nvml", Serve))); }

void Reader::Ask(int index) const { Send(helper_.channel(), BytesOf(index)); }

bool Reader::Hear(Time deadline) {
  std::optional<std::string> message;
  while (failure_.empty() && !message) {
    const Duration left = std::clamp<Duration>(deadline - Now(), {}, std::chrono::seconds{1});
    message = Receive(helper_.channel(), left);
    if (!message && (left == Duration{} || IsStopping())) {
      break;
    }
  }
  if (!message) {
    return false;
  }
  if (const auto sample = FromBytes<DeviceSample>(*message)) {
    answer_.push_back(*sample);
  } else if (const auto count = FromBytes<int>(*message)) {
    count_ = count;
  } else if (*message == kEndOfAnswer) {
    is_answered_ = true;
  } else {
    failure_ = message->empty() ? "the driver's library crashed" : *message;
  }
  return failure_.empty();
}

bool Reader::AwaitStart(Time deadline) {
  while (!count_ && Hear(deadline)) {
  }
  return count_.has_value();
}

std::optional<CardSample> Reader::AwaitAnswer(Time deadline) {
  while (!is_answered_ && Hear(deadline)) {
  }
  return std::exchange(is_answered_, false) ? std::optional(std::exchange(answer_, {})) : std::nullopt;
}

}  // namespace unidle::node::agent
