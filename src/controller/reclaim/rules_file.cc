#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <set>
#include <string_view>
#include <utility>

#include "base/escape.h"
#include "base/text.h"
#include "controller/reclaim/rules.h"

namespace unidle::reclaim {
namespace {

using Type = YamlNode::Type;

constexpr Duration kLongest = std::chrono::days{7};
constexpr std::string_view kScopeKeys = "kinds, partitions, accounts, namespaces, users, qos, names, labels";
constexpr std::string_view kRuleKeys =
    "idle_for, grace, max_snooze, checkpoint_wait, busy_gpu_percent, busy_cpu_cores, check_cpu, only_when_waiting, "
    "action";
constexpr std::string_view kSiteKeys =
    "rules, exempt, max_gap, trust_gpu_indexes, max_actions, max_warnings, warn_on_job, webhook, mail_command";

bool IsAmong(std::string_view key, std::string_view keys) {
  return std::ranges::any_of(Split(keys, ','), [&](std::string_view each) { return Trim(each) == key; });
}

// What word processors put in: curly quotes, dashes and odd spaces. A pattern with these would match nothing.
bool IsTypeset(std::string_view text) { return ContainsAny(text, {"\xe2\x80", "\xc2\xa0"}); }

// A node with no line came from a flag.
class Reader {
 public:
  Reader(const std::string& path, bool on_slurm) : path_(path), on_slurm_(on_slurm) {}

  Result<Rules> Read(const YamlNode& file, const std::vector<YamlNode>& flags) {
    const YamlNode section = UNIDLE_TRY(SectionOf(file));
    Rule common;
    for (const auto* nodes : {&section.items, &flags}) {
      for (const YamlNode& node : *nodes) {
        UNIDLE_TRY(IsAmong(node.key, kSiteKeys) ? SetSite(node) : SetRule(node, common, kSiteKeys));
      }
    }
    if (const auto list = std::ranges::find(section.items, "rules", &YamlNode::key); list != section.items.end()) {
      UNIDLE_TRY(AddRules(*list, common, flags));
    } else if (common.idle_for == Duration()) {
      return InputError("say when a job is idle: give --idle-for 1h, or idle_for under 'reclaim:' in unidle.yaml");
    } else {
      rules_.rules.push_back(common);
    }
    if (!rules_.warn_on_job && rules_.webhook.empty() && rules_.mail_command.empty()) {
      return Bad(section, "nobody would be warned; set warn_on_job, webhook or mail_command");
    }
    return std::move(rules_);
  }

 private:
  [[nodiscard]] std::unexpected<Error> Bad(const YamlNode& node, std::string_view advice) const {
    std::string name = node.key;
    if (node.line == 0) {
      std::ranges::replace(name, '_', '-');
      name = "--" + (IsOneOf(name, {"kinds", "partitions", "namespaces"}) ? name.substr(0, name.size() - 1) : name);
    } else {
      name = fmt::format("{}:{}{}{}", path_, node.line, name.empty() ? "" : ": ", Shorten(name, 60));
    }
    const bool shows = !node.text.empty() && node.key != "webhook";
    return InputError(fmt::format("{}{}: {}", name, shows ? " " + Quoted(node.text) : "", advice));
  }

  [[nodiscard]] Status CheckMap(const YamlNode& node) const {
    if (node.type != Type::kMap || node.items.empty()) {
      return Bad(node, "expected lines of 'key: value' here");
    }
    std::set<std::string_view> seen;
    for (const YamlNode& item : node.items) {
      if (!seen.insert(item.key).second) {
        return Bad(item, "this key is given twice");
      }
    }
    return {};
  }

  [[nodiscard]] Result<YamlNode> SectionOf(const YamlNode& file) const {
    YamlNode section;
    if (file.items.empty() && file.text.empty()) {
      return section;
    }
    UNIDLE_TRY(CheckMap(file));
    for (const YamlNode& node : file.items) {
      // An exemption that lost its indent would otherwise be passed over as another command's setting.
      if (IsAmong(node.key, kSiteKeys) || IsAmong(node.key, kRuleKeys) || IsAmong(node.key, kScopeKeys)) {
        return Bad(node, "this belongs under 'reclaim:'; indent it");
      }
      if (node.key == "reclaim") {
        UNIDLE_TRY(CheckMap(node));
        section = node;
      }
    }
    return section;
  }

  Status Length(const YamlNode& node, Duration least, Duration& into) const {
    const std::optional<Duration> length = node.text == "0" ? Duration() : ParseDuration(node.text);
    if (!length || *length < least || *length > kLongest || node.text.contains(':')) {
      return Bad(node, fmt::format("write a duration with its unit, such as 90s or 2h, from {} to 7 days",
                                   FormatDuration(least)));
    }
    into = *length;
    return {};
  }

  Status Switch(const YamlNode& node, bool& into) const {
    into = IsOneOf(Lower(node.text), {"true", "yes"});
    return into || IsOneOf(Lower(node.text), {"false", "no"}) ? Status() : Bad(node, "write true or false");
  }

  Status Level(const YamlNode& node, double most, double& into) const {
    into = ParseNumber(node.text).value_or(0);
    return into > 0 && into <= most ? Status() : Bad(node, fmt::format("write a number above 0, up to {}", most));
  }

  Status Cap(const YamlNode& node, int& into) const {
    const std::int64_t count = ParseInteger(node.text).value_or(-1);
    if (count < 0 || count > 10'000) {
      return Bad(node, "write a whole number from 0 to 10000");
    }
    into = static_cast<int>(count);
    return {};
  }

  // An empty list would match everything, and "a, b" nothing.
  Status Patterns(const YamlNode& node, std::vector<std::string>& into) const {
    into.clear();
    for (const YamlNode& item : node.type == Type::kList ? node.items : std::vector{node}) {
      if (item.text.empty() || (node.type != Type::kList && item.text.contains(',')) ||
          (node.key != "names" && std::ranges::any_of(item.text, IsSpace))) {
        into.clear();
        break;
      }
      if (IsTypeset(item.text)) {
        return Bad(node, "use plain quotes, hyphens and spaces");
      }
      into.push_back(item.text);
    }
    return into.empty() ? Bad(node, "write one name, or a list such as [a, b]") : Status();
  }

  Status Kinds(const YamlNode& node, std::vector<Kind>& into) const {
    std::vector<std::string> names;
    UNIDLE_TRY(Patterns(node, names));
    into.clear();
    for (const std::string& name : names) {
      const auto* const found = std::ranges::find(kKindNames, name);
      if (found == kKindNames.end() || name == "unknown") {
        return Bad({.key = node.key, .text = name, .line = node.line},
                   "choose interactive, batch, training or serving");
      }
      into.push_back(static_cast<Kind>(found - kKindNames.begin()));
    }
    return {};
  }

  Status SetScope(const YamlNode& node, Scope& scope) const {
    const std::string& key = node.key;
    if (!IsAmong(key, kScopeKeys)) {
      return Bad(node, fmt::format("unknown key; here go {}", kScopeKeys));
    }
    if (on_slurm_ ? IsOneOf(key, {"namespaces", "labels"}) : IsOneOf(key, {"accounts", "qos"})) {
      return Bad(node, on_slurm_ ? "this is for Kubernetes only" : "this is for Slurm only");
    }
    if (key == "kinds") {
      return Kinds(node, scope.kinds);
    }
    if (key == "labels") {
      UNIDLE_TRY(CheckMap(node));
      for (const YamlNode& item : node.items) {
        if (item.text.empty() || IsTypeset(item.key + item.text)) {
          return Bad(item, "write the label's value in plain characters, or \"*\" for any");
        }
        scope.labels[item.key] = item.text;
      }
      return {};
    }
    const std::map<std::string_view, std::vector<std::string>*> lists = {
        {"partitions", &scope.partitions}, {"accounts", &scope.accounts}, {"namespaces", &scope.accounts},
        {"users", &scope.users},           {"qos", &scope.qos},           {"names", &scope.names}};
    return Patterns(node, *lists.at(key));
  }

  Status SetRule(const YamlNode& node, Rule& rule, std::string_view other_keys) const {
    const std::string& key = node.key;
    if (IsAmong(key, kScopeKeys)) {
      return SetScope(node, rule.scope);
    }
    if (IsOneOf(key, {"idle_for", "grace"})) {
      return Length(node, std::chrono::seconds{1}, key == "grace" ? rule.grace : rule.idle_for);
    }
    if (IsOneOf(key, {"max_snooze", "checkpoint_wait"})) {
      return Length(node, {}, key == "max_snooze" ? rule.max_snooze : rule.checkpoint_wait);
    }
    if (key == "busy_gpu_percent") {
      return Level(node, 50, rule.busy_gpu_percent);
    }
    if (key == "busy_cpu_cores") {
      return Level(node, 1000, rule.busy_cpu_cores);
    }
    if (IsOneOf(key, {"check_cpu", "only_when_waiting"})) {
      return Switch(node, key == "check_cpu" ? rule.check_cpu : rule.only_when_waiting);
    }
    if (key != "action") {
      return Bad(node, fmt::format("unknown key; here go {}, {}, {}", kRuleKeys, kScopeKeys, other_keys));
    }
    if (!on_slurm_) {
      return Bad(node, "this is for Slurm only; a pod is evicted, or its owner is scaled down");
    }
    rule.action = node.text == "requeue" ? Action::kRequeue : Action::kCancel;
    return IsOneOf(node.text, {"cancel", "requeue"}) ? Status() : Bad(node, "choose cancel or requeue");
  }

  [[nodiscard]] Status CheckList(const YamlNode& list) const {
    if (list.type != Type::kList) {
      return Bad(list, "expected a list, with '- ' before each entry");
    }
    for (const YamlNode& item : list.items) {
      UNIDLE_TRY(CheckMap(item));
    }
    return {};
  }

  Status AddExemptions(const YamlNode& list) {
    UNIDLE_TRY(CheckList(list));
    for (const YamlNode& item : list.items) {
      Scope& scope = rules_.exempt.emplace_back();
      for (const YamlNode& node : item.items) {
        UNIDLE_TRY(SetScope(node, scope));
      }
    }
    return {};
  }

  Status SetMailCommand(const YamlNode& node) {
    for (const YamlNode& word : node.items) {
      if (word.type != Type::kScalar) {
        return Bad(word, "put a word with braces in quotes, as in \"{user}\"");
      }
      rules_.mail_command.push_back(word.text);
    }
    if (node.type != Type::kList || node.items.empty() || node.items[0].text.empty() ||
        node.items[0].text.contains('{')) {
      return Bad(node, R"(write a program and its arguments as a list, such as [mail, -s, "{subject}", "{user}"])");
    }
    return {};
  }

  Status SetSite(const YamlNode& node) {
    const std::string& key = node.key;
    if (key == "exempt") {
      return AddExemptions(node);
    }
    if (key == "max_gap") {
      return Length(node, std::chrono::seconds{1}, rules_.max_gap);
    }
    if (IsOneOf(key, {"max_actions", "max_warnings"})) {
      return Cap(node, key == "max_actions" ? rules_.max_actions : rules_.max_warnings);
    }
    if (IsOneOf(key, {"trust_gpu_indexes", "warn_on_job"})) {
      return Switch(node, key == "warn_on_job" ? rules_.warn_on_job : rules_.trust_gpu_indexes);
    }
    if (key == "webhook") {
      rules_.webhook = node.text;
      const bool is_url = node.text.starts_with("http://") || node.text.starts_with("https://");
      return is_url ? Status() : Bad(node, "the address must start with http:// or https://");
    }
    return key == "mail_command" ? SetMailCommand(node) : CheckList(node);
  }

  Status AddRules(const YamlNode& list, const Rule& common, const std::vector<YamlNode>& flags) {
    // A rule's own key would win over the flag, and so reach jobs that the flag was meant to leave out.
    for (const YamlNode& flag : flags) {
      if (!IsAmong(flag.key, kSiteKeys)) {
        return Bad(flag, fmt::format("{} has a list of rules, so say this there", path_));
      }
    }
    for (const YamlNode& item : list.items) {
      Rule& rule = rules_.rules.emplace_back(common);
      rule.name = fmt::format("rule {}", rules_.rules.size());
      for (const YamlNode& node : item.items) {
        if (node.key == "name" && !node.text.empty()) {
          rule.name = node.text;
        } else {
          UNIDLE_TRY(SetRule(node, rule, "name"));
        }
      }
      if (rule.idle_for == Duration()) {
        return Bad(item, "this rule needs idle_for");
      }
    }
    return list.items.empty() ? Bad(list, "the list is empty") : Status();
  }

  const std::string& path_;
  bool on_slurm_;
  Rules rules_;
};

}  // namespace

Result<Rules> ReadRules(const YamlNode& file, const std::string& path, const std::vector<YamlNode>& flags,
                        bool on_slurm) {
  return Reader(path, on_slurm).Read(file, flags);
}

}  // namespace unidle::reclaim
