#include "advice/placeholders.h"

namespace unidle {
namespace {

void Replace(std::string_view words, const std::string& by, std::string& line) {
  if (const std::size_t at = line.find(words); at != std::string::npos) {
    line.replace(at, words.size(), by);
  }
}

void FillIn(const NamedSources& sources, bool can_replay, std::vector<std::string>& lines) {
  for (std::string& line : lines) {
    if (line.starts_with("unidle simulate ") && can_replay && !sources.all.empty()) {
      Replace("SOURCES", sources.all, line);
    }
    if (line.starts_with("unidle reclaim ") && !sources.prometheus.empty()) {
      Replace("--prometheus URL", sources.prometheus, line);
    }
    for (const std::string start : {"unidle reclaim --kubernetes ", "unidle schedule "}) {
      if (line.starts_with(start) && !sources.kubernetes.empty()) {
        line.insert(start.size(), sources.kubernetes + " ");
      }
    }
  }
}

}  // namespace

void FillInSources(const NamedSources& sources, Audit& audit) {
  const bool can_replay = audit.period && audit.period->history.knows.jobs && audit.period->history.knows.capacity;
  for (Finding& finding : audit.findings) {
    FillIn(sources, can_replay, finding.fix);
    if (finding.gain) {
      FillIn(sources, can_replay, finding.gain->settings);
    }
  }
  if (audit.replay && audit.replay->together) {
    FillIn(sources, can_replay, audit.replay->together->settings);
  }
}

}  // namespace unidle
