#include <fmt/core.h>

#include <cmath>

#include "base/amounts.h"
#include "base/escape.h"
#include "base/plural.h"
#include "base/text.h"
#include "report/schedule_report.h"
#include "report/text.h"

namespace unidle {
namespace {

using text::Lines;

constexpr std::size_t kNamesShown = 4;

void Say(std::string_view words, Lines& lines) { text::Wrap(words, "", 0, lines); }
void Item(std::string_view words, Lines& lines) { text::Wrap(words, "  ", 4, lines); }
void Field(std::string_view name, std::string_view value, Lines& lines) {
  text::Wrap(value, text::Padded(name, 10), 10, lines);
}

void AddTable(const std::vector<Lines>& rows, Lines& lines) {
  for (const std::string& row : text::Table(rows)) {
    lines.push_back("  " + row);
  }
}

std::string Some(std::vector<std::string> names) {
  const std::size_t more = names.size() - std::min(names.size(), kNamesShown);
  names.resize(names.size() - more);
  return Join(names, ", ") + (more > 0 ? fmt::format(" and {} more", more) : "");
}

std::string Count(std::int64_t count, std::string_view noun) { return Counted(static_cast<std::size_t>(count), noun); }
std::string Gpus(double gpus) { return Plural(gpus, "GPU"); }

std::string Requests(const kube::Amounts& requests) {
  std::vector<std::string> parts;
  for (const auto& [name, whole] : requests) {
    const auto amount = static_cast<double>(whole);
    const bool in_bytes = name == "memory" || name == "ephemeral-storage" || name.starts_with("hugepages");
    parts.push_back((in_bytes ? FormatBytes(amount) : FormatAmount(name == "cpu" ? amount / 1000 : amount)) + " " +
                    name);
  }
  return parts.empty() ? "nothing" : Join(parts, ", ");
}

std::string Standing(const live::Explanation& explanation) {
  const live::Pod& pod = *explanation.pod;
  if (!pod.node.empty()) {
    return (pod.has_ended() ? "ran on " : "is bound to ") + pod.node;
  }
  return explanation.notice.reason.empty() ? "waits" : "waits: " + explanation.notice.reason;
}

}  // namespace

std::string TerminalReport(const live::Comparison& comparison, bool colour) {
  const auto& [watched, actual, ours, startable, startable_gpus, unsupported] = comparison;
  Lines lines{text::Paint(colour, "1",
                          fmt::format("{} on {}{}; nothing was changed", Gpus(actual.census.gpus),
                                      Count(actual.census.gpu_nodes, "node"),
                                      watched > Duration{} ? ", watched for " + FormatDuration(watched) : "")),
              ""};
  std::vector<Lines> rows{{"", "actual", "unidle"}};
  const auto row = [&](const char* name, auto value) {
    rows.push_back(
        {name, FormatAmount(static_cast<double>(value(actual))), FormatAmount(static_cast<double>(value(ours)))});
  };
  row("GPUs allocated", [](const auto& side) { return side.census.allocated_gpus; });
  row("GPUs waiting", [](const auto& side) { return side.waiting_gpus; });
  row("GPU pods waiting", [](const auto& side) { return side.waiting_pods; });
  row("Nodes in use", [](const auto& side) { return side.census.gpu_nodes - side.census.whole_nodes_free; });
  row("Whole nodes free", [](const auto& side) { return side.census.whole_nodes_free; });
  if (watched > Duration{}) {
    row("GPU-hours allocated", [](const auto& side) { return side.allocated_gpu_hours; });
  }
  AddTable(rows, lines);
  lines.emplace_back();
  const double gain = ours.allocated_gpu_hours - actual.allocated_gpu_hours;
  const std::string over_time = watched > Duration{}
                                    ? fmt::format("It would have {} {}. ", gain < 0 ? "lost" : "gained at most",
                                                  Plural(std::abs(gain), "GPU-hour"))
                                    : "";
  Say(over_time +
          "The second column is an estimate, in which unidle has placed every pod. A real switch moves no running pod, "
          "so that comes about as pods are replaced.",
      lines);
  lines.emplace_back();
  Say(startable.empty() ? "No waiting pod could start as things stand."
                        : fmt::format("As things stand, with no move, {} with {} could start now: {}.",
                                      Counted(startable.size(), "waiting pod"), Gpus(startable_gpus), Some(startable)),
      lines);
  if (!unsupported.empty()) {
    lines.insert(lines.end(), {"", "Pods that would stay pending under unidle:"});
  }
  for (const auto& [message, pods] : unsupported) {
    Item(Count(pods, "pod") + ": " + message, lines);
  }
  return Join(lines, "\n") + "\n";
}

std::string TerminalReport(const live::Explanation& explanation, bool colour) {
  const live::Pod& pod = *explanation.pod;
  Lines lines{text::Paint(colour, "1", ForTerminal(pod.key() + " " + Standing(explanation)))};
  if (pod.node.empty()) {
    Say(explanation.notice.message.empty()
            ? "Its scheduler has said nothing of it yet; check that one of that name runs."
            : explanation.notice.message,
        lines);
  }
  lines.emplace_back();
  Field("Scheduler", pod.scheduler, lines);
  Field("Asks for", Requests(pod.demands->requests), lines);
  if (const auto& queue = explanation.queue) {
    Field("Queue",
          fmt::format("{}, which holds {}; quota {}, limit {}", queue->name, Gpus(queue->held_gpus),
                      queue->quota ? FormatAmount(*queue->quota) : "none",
                      queue->limit ? FormatAmount(*queue->limit) : "none"),
          lines);
  }
  if (const auto& gang = explanation.gang) {
    Field("Gang", fmt::format("{}, of {}: {} placed, {} waiting", gang->name, gang->size, gang->placed, gang->waiting),
          lines);
  }
  const auto& feasible = explanation.feasible_nodes;
  if (feasible && (!feasible->empty() || !explanation.refused_nodes.empty())) {
    lines.insert(lines.end(), {"", "The nodes as they stand, for this pod alone:"});
    Item(feasible->empty() ? "None could take it"
                           : fmt::format("{} could take it: {}", Counted(feasible->size(), "node"), Some(*feasible)),
         lines);
  }
  for (const auto& [cause, names] : explanation.refused_nodes) {
    Item(fmt::format("{}, {}: {}", Counted(names.size(), "node"), cause, Some(names)), lines);
  }
  return Join(lines, "\n") + "\n";
}

std::string TerminalReport(const live::Defragmentation& plan, bool colour, bool applies) {
  const std::string now_free =
      fmt::format("{} free now", plan.whole_nodes_free == 1 ? "1 is" : fmt::format("{} are", plan.whole_nodes_free));
  Lines lines{text::Paint(colour, "1",
                          plan.moves.empty() ? "No move would free a whole node; " + now_free
                                             : fmt::format("{} would free {}; {}", Counted(plan.moves.size(), "move"),
                                                           Counted(plan.freed_nodes.size(), "whole node"), now_free))};
  if (!plan.moves.empty()) {
    std::vector<Lines> rows{{"Pod", "GPUs", "From", "To"}};
    for (const auto& [pod, to, gpus] : plan.moves) {
      rows.push_back({pod->key(), FormatAmount(gpus), pod->node, to});
    }
    lines.emplace_back();
    AddTable(rows, lines);
    lines.emplace_back();
    Say(std::string(plan.is_fewest ? "No plan frees as many nodes with fewer moves. "
                                   : "A plan with fewer moves may exist. ") +
            "A move evicts the pod, which loses its work since its last checkpoint, and the scheduler may choose "
            "another node for the new one." +
            (applies ? "" : " Nothing was changed; --apply makes the moves."),
        lines);
  }
  if (!plan.kept.empty()) {
    lines.insert(lines.end(), {"", "Nodes that stay partly used:"});
  }
  for (const auto& [cause, nodes, example] : plan.kept) {
    Item(fmt::format("{}: {} (such as {}){}", Count(nodes, "node"), cause, example,
                     cause.contains("another scheduler") ? "; see --any-scheduler" : ""),
         lines);
  }
  return Join(lines, "\n") + "\n";
}

}  // namespace unidle
