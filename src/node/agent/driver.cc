#include "node/agent/driver.h"

#include <fmt/core.h>
#include <sys/wait.h>

#include <algorithm>

#include "base/service.h"
#include "clients/nvml_api.h"

namespace unidle::node::agent {
namespace {

constexpr int kStartTimeouts = 6;
constexpr int kLongestDelayTimeouts = 6;

bool IsAlive(pid_t child) { return waitpid(child, nullptr, WNOHANG) == 0; }

std::string Cause(nvml::Code code) {
  if (code == nvml::kGpuLost || code == nvml::kResetRequired) {
    return code == nvml::kGpuLost ? "it has fallen off the bus" : "it needs a reset";
  }
  return fmt::format("NVML's error {}", code);
}

}  // namespace

// The delay doubles while failures follow each other, and starts again after a quiet spell.
void Driver::PutOff(Retry& retry) const {
  const Duration longest = timeout_ * kLongestDelayTimeouts;
  retry.delay = Now() > retry.at + 3 * longest ? timeout_ / 4 : std::min(retry.delay * 2, longest);
  retry.at = Now() + retry.delay;
}

void Driver::End(std::optional<Reader>& reader, int doing) {
  const pid_t pid = reader ? reader->pid() : 0;
  reader.reset();
  if (pid != 0 && IsAlive(pid)) {
    stuck_[pid] = doing;
  }
  health_.stuck = std::ssize(stuck_);
}

bool Driver::IsStuckOn(int index) const {
  return std::ranges::any_of(stuck_, [&](const auto& entry) { return entry.second == index; });
}

// A reader that was doing nothing can be slow to let go of the driver, or be held by a sick card. Neither is a reason
// to leave the other cards unread.
bool Driver::MayStart() const {
  return !IsStuckOn(kStarting) &&
         std::ranges::count_if(stuck_, [](const auto& entry) { return entry.second == kResting; }) < 3;
}

void Driver::Reap() {
  std::erase_if(stuck_, [](const auto& entry) { return !IsAlive(entry.first); });
  health_.stuck = std::ssize(stuck_);
}

void Driver::Release() {
  End(reader_, kResting);
  End(probe_, probed_);
  Reap();
}

bool Driver::Open() {
  if (reader_ || Now() < reopen_.at || !MayStart() || IsStopping()) {
    return reader_.has_value();
  }
  ++health_.starts;
  std::string failure;
  if (Result<Reader> started = Reader::Start()) {
    reader_.emplace(std::move(*started));
    if (!reader_->AwaitStart(Now() + timeout_ * kStartTimeouts)) {
      health_.timeouts += reader_->failure().empty() ? 1 : 0;
      failure = reader_->failure().empty() ? "NVML does not answer" : reader_->failure();
    }
  } else {
    failure = "cannot start a reader: " + started.error().message;
  }
  if (!failure.empty()) {
    health_.failure = failure;
    End(reader_, kStarting);
    PutOff(reopen_);
    return false;
  }
  health_.failure.clear();
  // With another count, the indexes name other cards.
  if (std::exchange(health_.cards, *reader_->count()) != *reader_->count()) {
    suspects_.clear();
  }
  is_fresh_ = true;
  return true;
}

void Driver::SetAside(int index, bool hangs, const std::string& cause) {
  Suspect& suspect = suspects_[index];
  if (!suspect.is_aside) {
    Log(fmt::format("GPU {} cannot be read: {}", index, cause));
  }
  suspect.is_aside = true;
  suspect.hangs = hangs;
  PutOff(suspect.retry);
}

std::optional<CardSample> Driver::ReadCard(int index) {
  Suspect& suspect = suspects_[index];
  // An error can last as long as the process that met it, so a new reader tries again.
  if (IsStuckOn(index) || (suspect.is_aside && (suspect.hangs || !is_fresh_))) {
    return std::nullopt;
  }
  reader_->Ask(index);
  // The first reading attaches the card, which is slow without persistence mode.
  std::optional<CardSample> card = reader_->AwaitAnswer(Now() + timeout_ * (is_fresh_ ? 2 : 1));
  if (IsStopping()) {
    return card;
  }
  if (!card) {
    health_.timeouts += reader_->failure().empty() ? 1 : 0;
    SetAside(index, true, reader_->failure().empty() ? "NVML does not answer" : reader_->failure());
    End(reader_, index);
  } else if (card->front().error != nvml::kSuccess) {
    SetAside(index, false, Cause(card->front().error));
  } else if (std::exchange(suspect.is_aside, false)) {
    Log(fmt::format("GPU {} is read again", index));
  }
  return card;
}

void Driver::StartProbe() {
  std::optional<int> next;
  for (const auto& [index, suspect] : suspects_) {
    if (suspect.is_aside && (suspect.hangs || reader_) && suspect.retry.at <= Now() && !IsStuckOn(index) &&
        (!next || suspect.retry.at < suspects_.at(*next).retry.at)) {
      next = index;
    }
  }
  if (probe_ || !next || !MayStart()) {
    return;
  }
  if (Result<Reader> started = Reader::Start()) {
    ++health_.starts;
    probe_.emplace(std::move(*started));
    probed_ = *next;
    probe_deadline_ = Now() + timeout_ * kStartTimeouts;
    probe_->Ask(probed_);
  }
}

void Driver::CheckProbe() {
  if (!probe_) {
    return;
  }
  const std::optional<CardSample> card = probe_->AwaitAnswer(Now());
  const bool is_silent = !card && probe_->failure().empty();
  if (is_silent && Now() < probe_deadline_) {
    return;
  }
  health_.timeouts += is_silent ? 1 : 0;
  const bool is_well = card && card->front().error == nvml::kSuccess;
  // One that has read the card is not stuck on it, however long it takes to let go of the driver.
  End(probe_, is_well ? kResting : probed_);
  Suspect& suspect = suspects_[probed_];
  if (!is_well) {
    PutOff(suspect.retry);
  } else if (suspect.is_aside) {
    suspect.hangs = false;
    End(reader_, kResting);
    reopen_.at = std::min(reopen_.at, Now());
  }
}

std::vector<CardSample> Driver::Read() {
  Reap();
  // One that died between rounds, as by the out-of-memory killer, is no card's fault.
  if (reader_ && !reader_->AwaitAnswer(Now()) && !reader_->failure().empty()) {
    End(reader_, kResting);
  }
  CheckProbe();
  std::vector<CardSample> cards;
  for (int index = 0; !IsStopping() && (index == 0 || index < health_.cards) && Open(); ++index) {
    if (std::optional<CardSample> card = ReadCard(index)) {
      first_read_ = cards.empty() ? Now() : first_read_;
      cards.push_back(std::move(*card));
    }
  }
  is_fresh_ = false;
  // A driver that gives nothing is being restarted or needs to be, and our hold on it would be in the way.
  if (reader_ && std::ranges::all_of(cards, [](const CardSample& card) { return card[0].error != nvml::kSuccess; })) {
    End(reader_, kResting);
    PutOff(reopen_);
  }
  StartProbe();
  return cards;
}

}  // namespace unidle::node::agent
