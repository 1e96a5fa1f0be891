#include "node/stage/keeper.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <malloc.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstring>
#include <set>
#include <thread>

#include "base/escape.h"
#include "base/text.h"
#include "node/process_tree.h"

namespace unidle::node::stage {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr std::string_view kJobEnded = "ended";
constexpr char kSafe = '+';
constexpr char kFailed = '-';

// A helper starts with no descriptors, so those that it needs are sent after it.
struct Envelope {
  char byte = 0;
  iovec part{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr message{.msg_iov = &part, .msg_iovlen = 1, .msg_control = control.data(), .msg_controllen = control.size()};
};

bool SendDescriptor(const File& channel, int descriptor) {
  Envelope envelope;
  cmsghdr* header = CMSG_FIRSTHDR(&envelope.message);
  *header = {.cmsg_len = CMSG_LEN(sizeof descriptor), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
  std::memcpy(CMSG_DATA(header), &descriptor, sizeof descriptor);
  return sendmsg(channel.descriptor(), &envelope.message, MSG_NOSIGNAL) == 1;
}

// The object still has the number of a descriptor that was closed when the helper started.
void ReceiveDescriptor(const File& channel, File& into) {
  Envelope envelope;
  int descriptor = -1;
  if (recvmsg(channel.descriptor(), &envelope.message, MSG_CMSG_CLOEXEC) == 1 &&
      CMSG_FIRSTHDR(&envelope.message) != nullptr) {
    std::memcpy(&descriptor, CMSG_DATA(CMSG_FIRSTHDR(&envelope.message)), sizeof descriptor);
  }
  std::construct_at(&into, descriptor);
}

// A full pipe must not hold up the drain.
Say SayTo(int descriptor) {
  return [descriptor](const std::string& text) {
    const std::string line = "unidle: " + ForTerminal(text).substr(0, PIPE_BUF - 16) + "\n";
    if (pollfd writable{descriptor, POLLOUT, 0}; poll(&writable, 1, 1000) > 0) {
      std::ignore = write(descriptor, line.data(), line.size());
    }
  };
}

bool IsHelper(pid_t pid) {
  std::error_code ignored;
  return ReadWholeFile(fmt::format("/proc/{}/comm", pid), 100).value_or("").starts_with("job-") &&
         std::filesystem::equivalent(fmt::format("/proc/{}/exe", pid), "/proc/self/exe", ignored);
}

// The wrapper's nearest descendants that are not its helpers.
std::vector<ProcessSample> JobOf(pid_t wrapper) {
  std::set<pid_t> ours{wrapper};
  std::vector<ProcessSample> job;
  for (const ProcessSample& process : SampleTree(wrapper)) {
    if (ours.contains(process.parent) && IsHelper(process.pid)) {
      ours.insert(process.pid);
    } else if (ours.contains(process.parent) && process.state != 'Z') {
      job.push_back(process);
    }
  }
  return job;
}

// If the wrapper was killed before its job was seen, the job has been adopted as we have. It is in our process group,
// and no older than we are.
std::vector<ProcessSample> AdoptedJob(pid_t wrapper) {
  for (int tries = 0; tries < 500 && getppid() == wrapper; ++tries) {
    std::this_thread::sleep_for(10ms);
  }
  const ProcessSample self = SampleProcess(getpid()).value_or(ProcessSample());
  std::vector<ProcessSample> job = JobOf(self.parent);
  std::erase_if(job, [&](const ProcessSample& process) {
    return process.started < self.started || getpgid(process.pid) != getpgrp();
  });
  return job;
}

}  // namespace

Status Keeper::Add(Route route, const DrainOptions& options) {
  File presence;
  Drain drain = UNIDLE_TRY(Drain::Begin(std::move(route), options, presence, SayTo(STDERR_FILENO)));
  drains_.push_back(std::move(drain));
  presences_.push_back(std::move(presence));
  return {};
}

Status Keeper::Start() {
  malloc_trim(0);  // A listing of millions of files would count against the job's memory for good.
  const pid_t wrapper = getpid();
  helper_.emplace(UNIDLE_TRY(Helper::Start("job-data", [&](const File& channel) { Serve(channel, wrapper); })));
  // The wrapper reaps it, and it ends by itself.
  helper_->NoteReaped(helper_->pid());
  bool sent = SendDescriptor(helper_->channel(), STDERR_FILENO);
  for (const Hold& hold : holds_) {
    sent = sent && SendDescriptor(helper_->channel(), hold.lock.descriptor());
  }
  for (const File& presence : presences_) {
    sent = sent && SendDescriptor(helper_->channel(), presence.descriptor());
  }
  return sent ? Status() : ExternalError("cannot hand the job's data to a helper: " + SystemError());
}

void Keeper::Serve(const File& channel, pid_t wrapper) {
  File errors;
  ReceiveDescriptor(channel, errors);
  for (Hold& hold : holds_) {
    ReceiveDescriptor(channel, hold.lock);
  }
  for (File& presence : presences_) {
    ReceiveDescriptor(channel, presence);
  }
  const Say say = SayTo(errors.descriptor());
  std::vector<ProcessSample> job;
  auto next_sample = Clock::now();
  auto alive_at = Clock::now();
  for (bool is_orphan = false; !is_orphan || std::ranges::any_of(job, IsRunning);) {
    const Duration pause = job.empty() && Clock::now() < alive_at + 1s ? 10ms : 200ms;
    if (is_orphan) {
      std::this_thread::sleep_for(pause);
    } else if (const std::optional<std::string> message = Receive(channel, pause); message == kJobEnded) {
      break;
    } else if (message) {
      is_orphan = true;
      job = job.empty() ? AdoptedJob(wrapper) : job;
    } else if (!std::ranges::any_of(job, IsRunning) || Clock::now() > next_sample) {
      // If the wrapper dies meanwhile, it has no children.
      std::vector<ProcessSample> now = JobOf(wrapper);
      job = getppid() == wrapper && !now.empty() ? std::move(now) : job;
      next_sample = Clock::now() + 2s;
    }
    for (Drain& drain : drains_) {
      // The job's death closes its files, which must not pass for finishing them. The wrapper will soon say so.
      const bool is_alive = std::ranges::any_of(job, IsRunning);
      alive_at = is_alive ? Clock::now() : alive_at;
      if (is_alive || Clock::now() > alive_at + 10s) {
        drain.Step(say);
      }
    }
  }
  const Status status = Conclude(say);
  const std::string verdict =
      status ? std::string(1, kSafe) : kFailed + status.error().message.substr(0, kMessageBytes - 1);
  if (!Send(channel, verdict) && !status) {
    say(status.error().message);
  }
}

Status Keeper::Conclude(const Say& say) {
  for (const Hold& hold : holds_) {
    NoteUse(hold.set);
  }
  holds_.clear();
  std::vector<std::string> failures;
  for (std::size_t i = 0; i < drains_.size(); ++i) {
    if (const Status finished = drains_[i].Finish(presences_[i], say); !finished) {
      failures.push_back(finished.error().message);
    }
  }
  return failures.empty() ? Status() : ExternalError(Join(failures, "; "));
}

Status Keeper::Finish() {
  const Say say = SayTo(STDERR_FILENO);
  std::optional<std::string> verdict = Send(helper_->channel(), kJobEnded) ? Receive(helper_->channel(), 3s) : "";
  if (!verdict && !drains_.empty()) {
    say("the job has ended; waiting until its files are safe");
  }
  while (!verdict) {
    verdict = Receive(helper_->channel(), 1min);
  }
  if (verdict->empty()) {
    return Conclude(say);  // The helper was killed.
  }
  return verdict->starts_with(kSafe) ? Status() : ExternalError(verdict->substr(1));
}

Status HoldWhileRunning(Hold hold, pid_t pid) {
  const std::optional<ProcessSample> process = SampleProcess(pid);
  if (!process) {
    return {};
  }
  malloc_trim(0);
  Helper helper = UNIDLE_TRY(Helper::Start("job-data", [&](const File& channel) {
    ReceiveDescriptor(channel, hold.lock);
    std::ignore = chdir("/");
    while (IsRunning(*process)) {
      std::this_thread::sleep_for(200ms);
    }
    NoteUse(hold.set);
  }));
  if (!SendDescriptor(helper.channel(), hold.lock.descriptor())) {
    return ExternalError("cannot hand the hold to a helper: " + SystemError());
  }
  helper.NoteReaped(helper.pid());
  return {};
}

}  // namespace unidle::node::stage
