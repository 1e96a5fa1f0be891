#include "model/run.h"

#include <algorithm>

#include "base/text.h"

namespace unidle {

const std::vector<Slot>& Run::slots() const {
  static const std::vector<Slot> kNoSlots;
  return detail ? detail->slots : kNoSlots;
}

RunDetail& Run::Detail() {
  if (detail.use_count() != 1) {
    detail = detail ? std::make_shared<RunDetail>(*detail) : std::make_shared<RunDetail>();
  }
  return *detail;
}

Outcome OutcomeOf(std::string_view state) {
  if (state == "COMPLETED") {
    return Outcome::kCompleted;
  }
  const std::string word = Squash(state);
  if (word.contains("requeue")) {
    return Outcome::kInterrupted;
  }
  if (word.starts_with("cancel") ||
      IsOneOf(word, {"ca", "killed", "aborted", "stopped", "deleted", "terminated", "revoked", "rv"})) {
    return Outcome::kCancelled;
  }
  if (IsOneOf(word, {"completed", "complete", "cd", "succeeded", "success", "successful", "pass", "passed", "done",
                     "finished", "ok", "resizing"})) {
    return Outcome::kCompleted;
  }
  if (word.starts_with("outofme") ||
      IsOneOf(word, {"failed", "fail", "f", "failure", "error", "oom", "oomkilled", "specialexit", "crashed"})) {
    return Outcome::kFailed;
  }
  if (IsOneOf(word, {"timeout", "timedout", "to", "deadline", "dl", "deadlineexceeded"})) {
    return Outcome::kTimeout;
  }
  if (IsOneOf(word,
              {"nodefail", "nf", "bootfail", "bf", "preempted", "pr", "rq", "evicted", "interrupted", "nodelost"})) {
    return Outcome::kInterrupted;
  }
  if (word.starts_with("running") ||
      IsOneOf(word, {"r", "suspended", "s", "st", "completing", "cg", "configuring", "cf", "active"})) {
    return Outcome::kRunning;
  }
  if (word.starts_with("pending") || IsOneOf(word, {"pd", "queued", "waiting"})) {
    return Outcome::kPending;
  }
  return Outcome::kUnknown;
}

Kind KindOf(std::string_view text) {
  std::string lower = Lower(text);
  if (IsOneOf(lower, {"bash", "sh", "zsh", "tcsh", "fish", "/bin/bash", "/bin/sh", "/bin/zsh"})) {
    return Kind::kInteractive;
  }
  if (ContainsAny(lower, {"interactive", "jupyter", "notebook", "vscode", "code-server", "codeserver", "rstudio",
                          "ondemand/", "sys/dashboard"})) {
    return Kind::kInteractive;
  }
  std::ranges::replace_if(lower, [](char c) { return !IsLetter(c); }, ' ');
  const std::vector<std::string_view> words = SplitWords(lower);
  const auto has = [&](Words wanted) {
    return std::ranges::any_of(words, [&](std::string_view word) { return IsOneOf(word, wanted); });
  };
  if (has({"salloc", "ood", "workspace", "desktop", "devbox"})) {
    return Kind::kInteractive;
  }
  if (has({"batch", "offline"}) && !has({"train", "training"})) {
    return Kind::kBatch;
  }
  if (has({"serve", "server", "serving", "service", "inference", "vllm", "sglang", "triton", "tgi", "ollama",
           "predictor", "endpoint"})) {
    return Kind::kServing;
  }
  if (has({"train", "trainer", "training", "pretrain", "pretraining", "finetune", "finetuning", "tune", "sft", "lora",
           "rlhf", "torchrun", "deepspeed", "megatron"})) {
    return Kind::kTraining;
  }
  return Kind::kUnknown;
}

}  // namespace unidle
