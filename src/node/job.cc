#include "node/job.h"

#include "base/subprocess.h"
#include "node/checkpoint/kept_job.h"
#include "node/checkpoint/self_saving_job.h"

namespace unidle::node {
namespace {

class PlainJob : public Job {
 public:
  explicit PlainJob(Child child) : child_(std::move(child)) {}
  [[nodiscard]] pid_t pid() const override { return child_.pid(); }
  Exit Wait(const Reaped& reaped) override { return child_.Wait(reaped); }

 private:
  Child child_;
};

}  // namespace

NotStarted NotStarted::ByExec(const std::string& program, int error) {
  return {error == ENOENT ? 127 : 126, WhyNotStarted(program, error)};
}

NotStarted NotStarted::By(const Error& error) { return {error.kind == ErrorKind::kExternal ? 1 : 2, error.message}; }

Started StartJob(const std::vector<std::string>& command, const Checkpointing& checkpointing) {
  if (checkpointing.criu) {
    return checkpoint::StartKept(command, checkpointing);
  }
  auto child = Child::Start(command);
  if (!child) {
    return std::unexpected(NotStarted::ByExec(command[0], child.error()));
  }
  if (checkpointing.is_on()) {
    return checkpoint::SelfSaving(std::move(*child), checkpointing);
  }
  return std::make_unique<PlainJob>(std::move(*child));
}

}  // namespace unidle::node
