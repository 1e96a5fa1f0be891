#include "formats/slurm/admin_comment.h"

#include <algorithm>

#include "base/input_limits.h"
#include "base/json.h"
#include "base/text.h"
#include "formats/slurm/resources.h"
#include "model/host_list.h"

namespace unidle::slurm {
namespace {

std::optional<std::string> Unpack(std::string_view base64) {
  auto bytes = DecodeBase64(base64);
  if (!bytes) {
    return std::nullopt;
  }
  auto input = Input::FromBytes(std::move(*bytes), "");
  if (!input) {
    return std::nullopt;
  }
  const std::string_view text = input->Peek(limits::kLineBytes);
  return input->status() ? std::optional(std::string(text)) : std::nullopt;
}

std::optional<double> Mebibytes(Json bytes) {
  const auto number = bytes.Number();
  return number ? std::optional(*number / limits::kMib) : std::nullopt;
}

bool ReadJobstats(std::string_view base64, Run& run, Records& records) {
  JsonParser parser;
  const auto root = parser.Parse(Unpack(base64).value_or(""));
  if (!root || !(*root)["nodes"].is_object()) {
    return false;
  }
  std::vector<Slot> slots;
  for (const auto& [host, node] : (*root)["nodes"].Members()) {
    for (const auto& [index, percent] : node["gpu_utilization"].Members()) {
      Slot slot{.node = records.Intern(host),
                .index = static_cast<int>(ParseInteger(index).value_or(-1)),
                .peak_memory_mib = Mebibytes(node["gpu_used_memory"][index]),
                .total_memory_mib = Mebibytes(node["gpu_total_memory"][index])};
      if (const double value = percent.Number().value_or(-1); value >= 0 && value <= 100) {
        slot.mean_kernel = value / 100;
      }
      slots.push_back(slot);
    }
  }
  if (!slots.empty()) {
    run.Detail().slots = std::move(slots);
  }
  return true;
}

}  // namespace

void ReadAdminComment(std::string_view comment, Run& run, Records& records) {
  if (comment.starts_with("JS1:")) {
    if (!IsOneOf(comment, {"JS1:Short", "JS1:None"}) && !ReadJobstats(comment.substr(4), run, records)) {
      records.notes.Warn("jobstats_unreadable", "some JS1 comments are damaged or cut short; those jobs are unmeasured",
                         run.id);
    }
    return;
  }
  if (!run.slots().empty() || !ContainsAny(comment, {":", "gpu_idx="})) {
    return;
  }
  const auto hosts = ExpandHostList((*records.names)[run.nodes]).value_or(std::vector<std::string>());
  for (const std::string_view word : SplitWords(comment)) {
    const bool only_host = word.starts_with("gpu_idx=") && hosts.size() == 1;
    const auto [host, list] = only_host ? std::pair(std::string_view(hosts[0]), Cut(word, '=').second) : Cut(word, ':');
    if (std::ranges::find(hosts, host) == hosts.end()) {
      continue;
    }
    for (const int index : ParseIndexes(list).value_or(std::vector<int>())) {
      run.Detail().slots.push_back({.node = records.Intern(host), .index = index});
    }
  }
}

}  // namespace unidle::slurm
