// Short values, as flags, labels and cells hold them.

#include "cli/values.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/escape.h"
#include "base/json.h"
#include "base/listener.h"
#include "base/moment.h"
#include "base/text.h"
#include "base/yaml.h"
#include "case.h"
#include "controller/reclaim/slurm_words.h"
#include "controller/submission.h"
#include "formats/kubernetes/resources.h"
#include "formats/slurm/resources.h"
#include "live/cel.h"
#include "model/checkpointing.h"
#include "model/host_list.h"
#include "model/python_frame.h"
#include "predict/allocator.h"
#include "profile/gate.h"
#include "replay/levers.h"

namespace unidle::fuzz {
namespace {

int Count(const auto&... results) { return (static_cast<int>(results.has_value()) + ...); }

int ReadNumbers(const std::string& text) {
  for (const std::optional<double> number :
       {ParseNumber(text), kubernetes::ParseQuantity(text), slurm::ParseMemoryMib(text),
        cli::Large("", text).value_or(0), cli::BytesIfGiven("", text).value_or(0)}) {
    Require(std::isfinite(number.value_or(0)), "a number is finite");
  }
  return Count(ParseInteger(text), ParseWithSuffix(text), ParseNodeSizes(text), PriceList::Parse({text}, "EUR"));
}

int ReadTimes(const std::string& text) {
  static const TimeReader kZoned = TimeReader::InZone("Europe/Berlin").value();
  TimeReader times = kZoned;
  if (const std::optional<Time> time = times.Parse(text, ProvenDateOrder(text))) {
    static_cast<void>(times.LaterReading(*time));
  }
  return Count(ParseDuration(text), ParseMoment("--from", text, times, Time(std::chrono::years{56})));
}

int ReadHosts(const std::string& text) {
  const Result<std::size_t> count = CountHosts(text);
  if (count.value_or(0) > 300) {
    return 1;
  }
  const Result<std::vector<std::string>> hosts = ExpandHostList(text);
  Require(count.has_value() == hosts.has_value(), "counting and expanding refuse the same lists");
  // No host has a parenthesis in its name, and one that is left open joins the names after it.
  if (hosts && !hosts->empty() && !text.contains('(')) {
    Require(hosts->size() == *count, "a list has as many hosts as were counted");
    const std::vector<std::string> again = ExpandHostList(CompressHostList(*hosts)).value_or(*hosts);
    Require(std::set(again.begin(), again.end()) == std::set(hosts->begin(), hosts->end()),
            "a compressed list names the same hosts");
  }
  return Count(hosts);
}

int ReadSlurmWords(const std::string& text) {
  if (reclaim::WithoutWarning(text) == text) {
    Require(reclaim::WithoutWarning(reclaim::WithWarning(text, "idle")) == text, "an owner's comment stays as it was");
  }
  if (const Parsed<slurm::Tres> tres = slurm::ParseTres(text)) {
    Require(slurm::PhysicalGpus(*tres) >= 0, "no count of GPUs is negative");
  }
  return Count(reclaim::SnoozeInComment(text), reclaim::SignalInComment(text), reclaim::SignalInOptions(text),
               reclaim::SignalInScript(text), slurm::ParseGres(text), slurm::ParseIndexes(text));
}

int ReadSelector(const std::string& text) {
  static const kube::Device kDevice{.attributes = {{"d.io/capability", kube::Version{"9.0.0"}},
                                                   {"d.io/index", std::int64_t{3}},
                                                   {"d.io/name", std::string("H100")},
                                                   {"d.io/spare", false}},
                                    .capacities = {{"d.io/memory", {.value = 80}}}};
  const Result<live::DeviceSelector> selector = live::DeviceSelector::Parse(text);
  return selector && selector->Matches("d.io", kDevice) ? 1 : 0;
}

void ReadLever(const std::string& text) {
  const auto [key, value] = Cut(text, ' ');
  if (const replay::Lever* lever = replay::FindLever(key); lever != nullptr && lever->value_name != "FILE") {
    replay::Scenario scenario;
    static_cast<void>(replay::Set(*lever, {.text = std::string(value)}, scenario));
  }
}

void Escape(const std::string& text) {
  const std::string repaired = RepairUtf8(text);
  JsonParser parser;
  const Result<Json> json = parser.Parse(ForJson(repaired));
  Require(json && json->String() == repaired, "text comes back from JSON");
  Require(ForHtml(text).find_first_of("<>\"") == std::string::npos, "text is no markup");
  Require(!ForShell(text).contains('\n') && !ForBash(text).contains('\n'), "a shell word is on one line");
  Require(std::ranges::all_of(ForYaml(repaired), [](char c) { return c >= ' '; }), "YAML is printable ASCII");
}

}  // namespace

// Each line goes to every parser.
bool ReadValues(const Case& input) {
  int read = 0;
  const std::string content = input.Content(0);
  for (const std::string_view line : Split(content, '\n')) {
    const std::string text(line);
    read += ReadNumbers(text) + ReadTimes(text) + ReadHosts(text) + ReadSlurmWords(text) + ReadSelector(text);
    read += Count(ListenAddress::Parse(text), controller::Mount::Parse(text), predict::AllocatorSettings::Parse(text),
                  profile::ParseConditions({text}, true), ParseCheckpointSignal(text), DecodeBase64(text));
    static_cast<void>(SiteOfFrame(text, RoleOfFrame(text) == FrameRole::kUser));
    ReadLever(text);
    Escape(text);
  }
  return read + Count(reclaim::SignalInScript(content)) > 0;
}

}  // namespace unidle::fuzz
