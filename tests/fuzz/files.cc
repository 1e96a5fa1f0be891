// Files that no command of command.cc takes: settings, what unidle keeps for itself, and what the agent finds on a
// node.

#include <zlib.h>

#include "base/text.h"
#include "base/varint.h"
#include "base/yaml.h"
#include "case.h"
#include "cli/settings.h"
#include "cli/values.h"
#include "clients/kubeconfig.h"
#include "controller/reclaim/rules.h"
#include "formats/job/readers.h"
#include "formats/plan/readers.h"
#include "node/agent/cgroups.h"
#include "node/agent/kubelet.h"
#include "node/checkpoint/manifest.h"
#include "node/stage/file_roles.h"
#include "node/stage/manifest.h"
#include "server/access.h"
#include "store/summary.h"

namespace unidle::fuzz {
namespace {

// The file is the summary before compression, whose checksum no mutation would get past.
bool ReadSummary(const std::string& plain) {
  uLongf size = compressBound(plain.size());
  std::string compressed(size, '\0');
  compress2(reinterpret_cast<Bytef*>(compressed.data()), &size, reinterpret_cast<const Bytef*>(plain.data()),
            plain.size(), 0);
  std::string packed;
  PutVarint(plain.size(), packed);
  const std::optional<store::Summary> summary = store::Summary::Unpack(packed + compressed.substr(0, size));
  if (summary) {
    store::Summary merged = store::Summary::Unpack(summary->Pack()).value();
    Require(merged.points == summary->points, "a summary comes back as it was packed");
    merged.Merge(*summary, std::chrono::minutes{1});
  }
  return summary.has_value();
}

bool ReadImageManifest(const std::string& text) {
  const Result<checkpoint::Manifest> manifest = checkpoint::ParseManifest(text);
  Require(!manifest || checkpoint::ParseManifest(ManifestText(*manifest)), "a manifest that was read can be written");
  return manifest.has_value();
}

bool ReadJobsFile(const Case::File& file) {
  const node::stage::Entry entry{.path = file.name, .size = std::ssize(file.content)};
  const Result<File> opened = File::Open(file.name);
  static_cast<void>(node::stage::Mentions(file.content, file.name));
  return opened && RoleOf(entry) == node::stage::Role::kData &&
         WholenessOf(*opened, entry) == node::stage::Wholeness::kWhole;
}

// One that names a program to run, or further files, is left alone.
bool ReadKubeconfig(const Case::File& file) {
  const std::string json = YamlToJson(file.content, file.name).value_or("");
  return !ContainsAny(json, {"exec", "-certificate\"", "-key\"", "-authority\"", "tokenFile"}) &&
         LoadKubeConnection(file.name, "");
}

}  // namespace

// The argument says what kind of record the file is.
bool ReadRecord(const Case& input) {
  const Case::File& file = input.files[0];
  const std::string kind = Join(input.arguments, " ");
  return (kind == "hook" && ParseHookRecord(file.content)) || (kind == "dry-run" && ParseRecording(file.content)) ||
         (kind == "summary" && ReadSummary(file.content)) || (kind == "image" && ReadImageManifest(file.content)) ||
         (kind == "staged" && !node::stage::ReadManifest(file.name).value_or(node::stage::Listing()).empty()) ||
         (kind == "output" && ReadJobsFile(file));
}

// The files are those of a node, below its root.
bool ReadNode(const Case& /*input*/) {
  const node::agent::Cgroups cgroups({.root = ".", .hostname = "n1"});
  for (const node::agent::Workload& workload : cgroups.workloads()) {
    static_cast<void>(cgroups.HasProcesses(workload));
    static_cast<void>(cgroups.CpuSeconds(workload));
    static_cast<void>(cgroups.ContainerIds(workload));
    static_cast<void>(cgroups.AllowedGpus(workload));
  }
  const node::agent::Kubelet kubelet = node::agent::Kubelet::Read("log", "kubelet");
  for (const node::agent::Grant& grant : kubelet.grants.value_or(std::vector<node::agent::Grant>())) {
    static_cast<void>(grant.IsOf({}));
  }
  return cgroups.Of(7).has_value();
}

bool ReadSettings(const Case& input) {
  const Case::File& file = input.files[0];
  if (file.name == "unidle.yaml") {
    cli::SiteFlags site;
    return cli::ApplySettings(site.Options()) && site.money.Prices() && site.Capacity();
  }
  if (file.name == "rules.yaml") {
    const Result<YamlNode> yaml = ReadYamlFile(file.name);
    return yaml && reclaim::ReadRules(*yaml, file.name, {}, input.arguments.empty());
  }
  return file.name == "tokens" ? server::Access::Load(file.name, {}).has_value() : ReadKubeconfig(file);
}

}  // namespace unidle::fuzz
