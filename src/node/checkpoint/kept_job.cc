#include "node/checkpoint/kept_job.h"

#include <fmt/core.h>
#include <sys/wait.h>

#include "base/http.h"
#include "base/text.h"
#include "node/checkpoint/job_files.h"
#include "node/checkpoint/lookout.h"
#include "node/checkpoint/say.h"
#include "node/checkpoint/slurm_job.h"

namespace unidle::checkpoint {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

// A blocked signal comes even though it is ignored, and a resumed job ignores only what it did at first.
bool IsUnderNohup() {
  struct sigaction action{};
  return sigaction(SIGHUP, nullptr, &action) == 0 && action.sa_handler == SIG_IGN;
}

class KeptJob : public node::Job {
 public:
  KeptJob(Charge charge, Relay relay, Keeper keeper, bool needs_lookout)
      : charge_(std::move(charge)),
        relay_(std::move(relay)),
        channel_(std::move(keeper.channel)),
        child_(node::Child::Adopt(keeper.pid)) {
    if (needs_lookout) {
      lookout_.emplace(charge_.settings);
    }
  }

  [[nodiscard]] pid_t pid() const override { return child_.pid(); }

  node::Exit Wait(const node::Reaped& reaped) override {
    const node::Reaped note = [&](pid_t pid) {
      if (lookout_) {
        lookout_->NoteReaped(pid);
      }
      reaped(pid);
    };
    std::optional<node::Exit> exit;
    while (!exit) {
      if (const std::optional<Trigger> trigger = lookout_ ? lookout_->News() : std::nullopt) {
        Save(*trigger);
      }
      exit = child_.WaitFor(100ms, note, [&](const siginfo_t& info) { return Take(info); });
    }
    relay_.Finish();
    const auto last = node::FromBytes<Event>(node::Receive(channel_, {}).value_or(""));
    if (last && last->kind == Event::Kind::kStopped) {
      goes_again_ = !charge_.settings.is_warm();
      exit->status = W_EXITCODE(kStoppedPartWay, 0);
    } else {
      exit->status = last ? last->value : exit->status;
      Judge(exit->status);
    }
    return *exit;
  }

  void Leave() override {
    if (goes_again_) {
      Requeue(charge_.settings.max_requeues, charge_.settings.wait);
    } else if (has_finished_) {
      charge_.shelf.Prune(0);
    }
  }

 private:
  void Save(const Trigger& trigger) {
    Say(trigger.Text() + "; saving the job");
    const bool goes_on = trigger.kind == Trigger::Kind::kReady;
    node::Send(channel_, node::BytesOf(Order{goes_on ? Order::Kind::kSave : Order::Kind::kSaveAndStop}));
  }

  void Note(int signal) {
    is_terminated_ |= signal == SIGTERM;
    is_disturbed_ |= signal == SIGTERM || signal == SIGINT || signal == SIGQUIT || signal == SIGHUP;
  }

  bool Take(const siginfo_t& info) {
    const int signal = info.si_signo;
    if (signal == SIGHUP && signal != charge_.settings.signal && IsUnderNohup()) {
      return true;
    }
    Note(signal);
    if (const std::optional<Trigger> trigger = TriggerIn(info, charge_.settings, pid())) {
      Save(*trigger);
    } else if (signal != SIGTSTP && signal != SIGTTIN && signal != SIGTTOU) {
      // A terminal signals a whole group, and the job is not in ours.
      node::Send(channel_, node::BytesOf(Order{
                               info.si_code == SI_KERNEL ? Order::Kind::kSignalGroup : Order::Kind::kSignal, signal}));
    }
    return true;
  }

  // Some setups of Slurm signal every process. A job that then ends, even with 0, has not finished.
  void Judge(int status) {
    if (charge_.settings.is_warm() || (charge_.shelf.IsEmpty() && status == 0)) {
      return;
    }
    if (const auto late = node::AwaitSignal({SIGTERM, SIGINT, SIGQUIT, SIGHUP}, is_disturbed_ ? 0ms : 200ms)) {
      Note(late->si_signo);
    }
    has_finished_ = status == 0 && !is_disturbed_;
    goes_again_ = is_terminated_ && status != 0 && !charge_.shelf.IsEmpty();
    if (is_terminated_ && status != 0) {
      Say("the job ended before it was saved. If Slurm signals every process here, warn it earlier: --signal=URG@300");
    }
    if (!has_finished_ && !charge_.shelf.IsEmpty()) {
      Say(fmt::format("the same command will resume from the last image in {}", charge_.shelf.path().string()));
    }
  }

  Charge charge_;
  Relay relay_;
  File channel_;
  node::Child child_;
  std::optional<Lookout> lookout_;
  bool is_terminated_ = false;
  bool is_disturbed_ = false;
  bool has_finished_ = false;
  bool goes_again_ = false;
};

Status FindImage(Charge& charge) {
  std::optional<Image> image = UNIDLE_TRY(charge.shelf.Newest());
  if (!image) {
    return {};
  }
  if (image->manifest.inputs != charge.job.inputs) {
    return InputError(fmt::format("a file that the command names has changed since {}", image->path.string()));
  }
  if (image->manifest.has_terminal) {
    return InputError(fmt::format("{} needs a terminal; resume it with unidle restore", image->path.string()));
  }
  charge.device_map = UNIDLE_TRY(CheckFits(*image));
  charge.image = std::move(image);
  return {};
}

// Every job of a Slurm array, and every task under srun, is given the same command and folder.
fs::path FolderFor(const Checkpointing& settings) {
  fs::path folder = settings.folder;
  if (settings.is_warm()) {
    return folder;
  }
  if (const auto index = ParseInteger(Environment("SLURM_ARRAY_TASK_ID"))) {
    folder /= fmt::format("array{}", *index);
  }
  const std::int64_t task = ParseInteger(Environment("SLURM_PROCID")).value_or(0);
  return task > 0 ? folder / fmt::format("task{}", task) : folder;
}

Result<Charge> ChargeFor(const std::vector<std::string>& command, const Checkpointing& settings) {
  Criu criu = UNIDLE_TRY(Criu::Find());
  Shelf shelf = UNIDLE_TRY(Shelf::Open(FolderFor(settings)));
  Charge charge{settings,
                {command, fs::current_path(), settings.is_warm(), settings.is_warm() ? InputsOf(command) : "", true},
                std::move(criu),
                std::move(shelf)};
  if (!settings.is_warm()) {
    UNIDLE_TRY(charge.shelf.Lock(settings.wait));
  }
  if (const std::optional<Image> newest = UNIDLE_TRY(charge.shelf.Peek())) {
    UNIDLE_TRY(CheckBelongs(*newest, charge.job));
  }
  // A server loses nothing by starting cold.
  if (const Status found = FindImage(charge); !found && settings.is_warm()) {
    Say("the server starts cold: " + found.error().message);
  } else {
    UNIDLE_TRY(found);
  }
  if (charge.image) {
    UNIDLE_TRY(CheckBelongs(*charge.image, charge.job));
  }
  if (settings.is_warm() && IsReady(settings.ready_url)) {
    return InputError(fmt::format("something else already answers at {}", DisplayUrl(settings.ready_url)));
  }
  return charge;
}

}  // namespace

node::Started StartKept(Charge charge) {
  const sigset_t job_mask = node::BlockSignals();
  std::signal(SIGCHLD, SIG_DFL);
  Result<Relay> relay = Relay::Start();
  Result<Keeper> keeper = relay ? StartKeeper(charge, *relay, job_mask) : std::unexpected(relay.error());
  if (!keeper) {
    return std::unexpected(node::NotStarted::By(keeper.error()));
  }
  node::LetGoOfInputAndOutput();
  std::optional<std::string> message;
  while (!message) {
    message = node::Receive(keeper->channel, 1min);
  }
  const Event first = node::FromBytes<Event>(*message).value_or(Event{Event::Kind::kNotStarted, 1});
  if (first.kind == Event::Kind::kNotStarted) {
    return std::unexpected(node::NotStarted{first.value});
  }
  const bool needs_lookout = !charge.settings.is_warm() || first.kind == Event::Kind::kStarted;
  return std::make_unique<KeptJob>(std::move(charge), std::move(*relay), std::move(*keeper), needs_lookout);
}

node::Started StartKept(const std::vector<std::string>& command, const Checkpointing& settings) try {
  Result<Charge> charge = ChargeFor(command, settings);
  return charge ? StartKept(std::move(*charge)) : std::unexpected(node::NotStarted::By(charge.error()));
} catch (const fs::filesystem_error& error) {
  return std::unexpected(node::NotStarted{1, error.what()});
}

}  // namespace unidle::checkpoint
