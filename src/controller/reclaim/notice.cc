#include "controller/reclaim/notice.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <optional>
#include <string_view>

#include "base/escape.h"
#include "base/http.h"
#include "base/subprocess.h"
#include "base/text.h"
#include "controller/reclaim/slurm_words.h"

namespace unidle::reclaim {
namespace {

constexpr Duration kPatience = std::chrono::seconds{30};

std::string AsTyped(Duration length) {
  const std::int64_t seconds = std::chrono::ceil<std::chrono::seconds>(length).count();
  if (seconds % 3600 == 0) {
    return fmt::format("{}h", seconds / 3600);
  }
  return seconds % 60 == 0 ? fmt::format("{}m", seconds / 60) : fmt::format("{}s", seconds);
}

std::string HowToSnooze(const Job& job, const Rule& rule) {
  if (rule.max_snooze == Duration()) {
    return "";
  }
  const Part& part = job.parts[0];
  const std::string length = AsTyped(rule.max_snooze);
  // The command replaces the whole comment.
  const std::optional<Signal> signal = SignalInComment(job.comment);
  const std::string kept =
      signal ? fmt::format(",unidle:checkpoint={}{}", signal->to_batch_shell ? "B:" : "", signal->name) : "";
  return fmt::format(" For up to {} more, run: {}", length,
                     part.name_space.empty()
                         ? fmt::format("scontrol update JobId={} Comment=unidle:snooze={}{}", job.target, length, kept)
                         : fmt::format("kubectl annotate --overwrite -n {} pod/{} unidle/snooze={}", part.name_space,
                                       part.label, length));
}

// A pod's user is whatever its label says, and a mailer takes some addresses for options, files or commands.
bool IsPlain(std::string_view name) {
  const auto is_plain = [](char c) { return IsLetter(c) || IsDigit(c) || std::string_view("._-@+/").contains(c); };
  return !name.empty() && (IsLetter(name[0]) || IsDigit(name[0]) || name[0] == '_') &&
         std::ranges::all_of(name, is_plain);
}

Result<std::string> Fill(std::string_view word, const Subject& job, const Notice& notice) {
  const std::map<std::string_view, std::string_view> values = {
      {"{user}", job.user}, {"{account}", job.account}, {"{job}", job.id}, {"{subject}", notice.subject}};
  std::string filled;
  while (!word.empty()) {
    const auto found = std::ranges::find_if(values, [&](const auto& each) { return word.starts_with(each.first); });
    if (found == values.end()) {
      filled += word[0];
      word.remove_prefix(1);
      continue;
    }
    const auto& [key, value] = *found;
    if (key != "{subject}" && (!IsPlain(value) || (key != "{job}" && value.contains('/')))) {
      return ExternalError(
          fmt::format("mail_command needs {}, and this job's is {}", key, value.empty() ? "not known" : Quoted(value)));
    }
    filled += value;
    word.remove_prefix(key.size());
  }
  return filled;
}

}  // namespace

Notice WarningFor(const Job& job, const Rule& rule, const Entry& opening, Time now) {
  const std::string done = NameIn(kActionsDone, opening.action);
  const Time due = now + rule.grace;
  return {.case_id = opening.case_id,
          .action = opening.action,
          .due = due,
          .subject = fmt::format("Idle GPUs: {} will be {}", job.id, done),
          .message = fmt::format("The GPUs of {} have been idle for {} or more. Unless they are used, it will be {} "
                                 "after {}.{}",
                                 job.id, FormatDuration(rule.idle_for), done, FormatIso(due), HowToSnooze(job, rule))};
}

Notice OutcomeOf(const Entry& closing) {
  const std::string& id = closing.job.id;
  Notice notice{.step = closing.step, .case_id = closing.case_id, .action = closing.action};
  if (closing.step == Step::kReclaimed) {
    notice.subject = fmt::format("Idle GPUs: {} was reclaimed", id);
    notice.message = fmt::format("The GPUs of {} had been idle since {} or before, and were taken back: {}.", id,
                                 FormatIso(closing.idle_since.value_or(closing.time)), closing.detail);
  } else {
    notice.subject = fmt::format("Idle GPUs: {} stays", id);
    notice.message = fmt::format("The warning about {} is withdrawn: {}.", id, closing.detail);
  }
  notice.message = ForTerminal(notice.message);
  return notice;
}

Status CallWebhook(const std::string& url, const Subject& job, const Notice& notice) {
  const auto text_if = [](const std::string& text) { return text.empty() ? "null" : ForJson(text); };
  const std::string step = NameIn(kStepNames, notice.step);
  // Chat services read `text` as markup, but no id holds any.
  const std::string body = fmt::format(
      R"({{"schema":1,"kind":"reclaim_notice","id":{},"event":"{}","job":{},"user":{},"account":{},"action":"{}","due":{},"text":{}}})",
      ForJson(notice.case_id + "/" + step), step, ForJson(job.id), text_if(job.user), text_if(job.account),
      NameIn(kActionNames, notice.action), text_if(notice.due ? FormatIso(*notice.due) : ""), ForJson(notice.message));
  HttpClient client({.timeout = kPatience});
  const Result<HttpReply> reply = client.Send("POST", url, body);
  if (!reply) {
    // The path of a webhook is often its secret.
    std::string cause = reply.error().message;
    if (const std::string shown = DisplayUrl(url) + ": "; cause.starts_with(shown)) {
      cause.erase(0, shown.size());
    }
    return ExternalError("the webhook gave no answer: " + cause);
  }
  return reply->status / 100 == 2 ? Status() : ExternalError(fmt::format("the webhook answered {}", reply->status));
}

Status RunMailCommand(const std::vector<std::string>& command, const Subject& job, const Notice& notice) {
  Command mail{.drop_prefixes = {"UNIDLE_"}, .timeout = kPatience, .input = notice.message + "\n"};
  for (const std::string& word : command) {
    mail.arguments.push_back(UNIDLE_TRY(Fill(word, job, notice)));
  }
  UNIDLE_TRY(Capture(mail));
  return {};
}

}  // namespace unidle::reclaim
