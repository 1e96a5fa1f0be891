#include "formats/kubernetes/resources.h"

#include <algorithm>
#include <cmath>

#include "base/input_limits.h"
#include "base/json.h"
#include "base/text.h"

namespace unidle::kubernetes {
namespace {

constexpr std::string_view kAmdType = "amd.com/gpu";
constexpr std::string_view kMigPrefix = "nvidia_com_mig_";

std::string_view Tag(const Tags& tags, Words keys) {
  for (const std::string_view key : keys) {
    if (const auto found = tags.find(key); found != tags.end() && !found->second.empty()) {
      return found->second;
    }
  }
  return {};
}

double Bounded(double amount) { return std::clamp(amount, 0.0, limits::kGpusPerRecord); }
double TagNumber(const Tags& tags, Words keys) { return Bounded(ParseNumber(Tag(tags, keys)).value_or(0)); }

double Amount(const Amounts& amounts, std::string_view key) {
  const auto found = amounts.find(key);
  return found == amounts.end() ? 0 : found->second;
}

double Devices(const Amounts& amounts) {
  return Bounded(Amount(amounts, "nvidia_com_gpu") + Amount(amounts, "nvidia_com_gpu_shared") +
                 Amount(amounts, "amd_com_gpu"));
}

// "nvidia_com_mig_1g_5gb" is offered and asked for as "1g.5gb".
std::string MigType(std::string_view resource) {
  std::string type(resource.substr(kMigPrefix.size(), resource.find("gb") + 2 - kMigPrefix.size()));
  std::ranges::replace(type, '_', '.');
  return type;
}

struct HamiCards {
  double count = 0;
  double memory_mib = 0;
  std::string model;
};

// HAMi registers a node's cards as "UUID,splits,MiB,cores,model,...:" or, in later versions, as JSON.
HamiCards ReadHamiCards(std::string_view text) {
  HamiCards cards;
  JsonParser parser;
  if (text.starts_with('[')) {
    for (const Json card : parser.Parse(text).value_or(Json()).Items()) {
      cards = {cards.count + 1, card["devmem"].Number().value_or(0), card["type"].Text()};
    }
    return cards;
  }
  for (const std::string_view card : Split(text, ':')) {
    const std::vector<std::string_view> parts = Split(card, ',');
    if (parts.size() > 4) {
      cards = {cards.count + 1, ParseNumber(parts[2]).value_or(0), std::string(parts[4])};
    }
  }
  return cards;
}

// The cards behind the node's plain GPU resource, which may be time slices, MIG instances or vGPUs.
double CardsBehindDevices(double devices, std::string_view product, const Tags& tags, Node& node) {
  if (devices == 0) {
    return 0;
  }
  const double labelled = TagNumber(tags, {"nvidia_com_gpu_count"});
  const double replicas =
      std::max(1.0, TagNumber(tags, {"nvidia_com_gpu_replicas", "cloud_google_com_gke_max_shared_clients_per_gpu"}));
  const bool sliced =
      replicas > 1 || product.ends_with("-SHARED") || (labelled > 0 && std::fmod(devices, labelled) == 0);
  const double units = sliced && labelled > 0 ? labelled : std::ceil(devices / replicas);
  const std::string_view partition = Tag(tags, {"cloud_google_com_gke_gpu_partition_size"});
  const auto profile = FindMigProfile(partition.empty() ? product : partition, product);
  const GpuUnits share = profile ? profile->share() : VgpuShare(product).value_or(kGpu);
  node.device_share = ToUnits(ToGpus(share) * std::min(units, devices) / devices);
  return profile ? CardsHolding(units * profile->Footprint()) : units * ToGpus(share);
}

// Capacity keeps what the device plugin advertised before it was reconfigured, so not all that it lacks is broken.
double CurrentDevices(Amounts capacity, const Amounts& allocatable, const Tags& tags) {
  const double labelled = TagNumber(tags, {"nvidia_com_gpu_count"});
  const bool replaced = std::ranges::any_of(allocatable, [](const auto& entry) {
    return entry.second > 0 && (entry.first.starts_with(kMigPrefix) || entry.first == "nvidia_com_gpu_shared");
  });
  const double plain = Amount(allocatable, "nvidia_com_gpu");
  const bool no_longer_sliced =
      plain > 0 && plain == labelled && std::fmod(Amount(capacity, "nvidia_com_gpu"), labelled) == 0;
  if (replaced || no_longer_sliced) {
    capacity["nvidia_com_gpu"] = plain;
  }
  if (plain > 0) {
    capacity["nvidia_com_gpu_shared"] = Amount(allocatable, "nvidia_com_gpu_shared");
  }
  return Devices(capacity);
}

void ReadFraction(const PodFacts& pod, Run& run) {
  const double devices = std::max({1.0, TagNumber(pod.tags, {"gpu_fraction_num_devices"}), Devices(pod.requests)});
  const double percent =
      std::max(Amount(pod.requests, "nvidia_com_gpumem_percentage"), Amount(pod.requests, "nvidia_com_gpucores"));
  const double memory_mib =
      Bounded(std::max(TagNumber(pod.tags, {"gpu_memory"}), Amount(pod.requests, "nvidia_com_gpumem")));
  double fraction = TagNumber(pod.tags, {"gpu_fraction"});
  if (fraction == 0 && memory_mib > 0) {
    fraction = TagNumber(pod.tags, {"runai_allocated_gpus"}) / devices;
  }
  if (fraction == 0 && memory_mib == 0) {
    fraction = percent / 100;
  }
  if (fraction > 0) {
    run.gpus = ToUnits(std::min(fraction, 1.0) * devices);
    run.counted_in = GpuCount::kCards;
  } else if (memory_mib > 0) {
    run.gpus = ToUnits(std::min(memory_mib * devices, 1e9));
    run.counted_in = GpuCount::kMemoryMib;
    if (percent > 0) {
      run.Detail().least_gpus = ToUnits(std::min(percent / 100, 1.0) * devices);
    }
  }
}

void ReadCards(const PodFacts& pod, Run& run, Names& names) {
  const auto add = [&](std::string_view card) {
    if (!card.empty()) {
      run.Detail().slots.push_back({.node = names.Intern(pod.node), .card = names.Intern(card)});
    }
  };
  for (const auto& [key, value] : pod.tags) {
    if (key.starts_with("runai_gpu_group")) {
      add(value);
    }
  }
  for (const std::string_view container : Split(Tag(pod.tags, {"hami_io_vgpu_devices_allocated"}), ';')) {
    for (const std::string_view device : Split(container, ':')) {
      add(Cut(device, ',').first);
    }
  }
}

Kind KindOfPod(const PodFacts& pod) {
  const std::string owner = Lower(pod.owner_kind);
  if (const Kind kind = KindOf(Tag(pod.tags, {"workloadKind"})); kind != Kind::kUnknown) {
    return kind;
  }
  const std::string workload = Lower(Tag(pod.tags, {"workloadKind"}));
  if (workload.contains("interactive") || owner == "notebook" ||
      !Tag(pod.tags, {"notebook_name", "hub_jupyter_org_username"}).empty()) {
    return Kind::kInteractive;
  }
  if (ContainsAny(workload, {"training", "distributed"}) ||
      IsOneOf(owner, {"pytorchjob", "tfjob", "mpijob", "jaxjob", "trainjob"})) {
    return Kind::kTraining;
  }
  if (workload.contains("inference")) {
    return Kind::kServing;
  }
  if (const Kind kind = KindOf(pod.name); kind != Kind::kUnknown) {
    return kind;
  }
  return IsOneOf(owner, {"replicaset", "deployment", "leaderworkerset"}) ? Kind::kServing : Kind::kUnknown;
}

// Whether the name is that of a pod which keeps a whole card for Run:ai's or KAI's fractions.
bool IsReservationPod(std::string_view space, std::string_view name) {
  return IsOneOf(space, {"runai-reservation", "kai-resource-reservation"}) && name.contains("reservation");
}

}  // namespace

std::string MetricKey(std::string_view name) {
  std::string key(name);
  std::ranges::replace_if(key, [](char c) { return !IsLetter(c) && !IsDigit(c); }, '_');
  return key;
}

std::optional<double> ParseQuantity(std::string_view text) {
  const auto parsed = ParseWithSuffix(Trim(text));
  if (!parsed || parsed->first < 0) {
    return std::nullopt;
  }
  const auto [number, suffix] = *parsed;
  if (suffix.empty()) {
    return number;
  }
  const bool binary = suffix.size() == 2 && suffix[1] == 'i';
  const std::size_t power = std::string_view(binary ? "---_KMGTPE" : "num_kMGTPE").find(suffix[0]);
  if (power == std::string_view::npos || (suffix.size() > 1 && !binary) || !IsLetter(suffix[0])) {
    return std::nullopt;
  }
  // Kubernetes caps a quantity too.
  return std::min(number * std::pow(binary ? 1024.0 : 1000.0, static_cast<double>(power) - 3), 0x1p63);
}

Node MakeNode(std::string_view name, const Amounts& capacity, const Amounts& allocatable, const Tags& tags,
              Names& names) {
  Node node{.name = names.Intern(name)};
  const HamiCards hami = ReadHamiCards(Tag(tags, {"hami_io_node_nvidia_register"}));
  std::string_view product =
      Tag(tags, {"nvidia_com_gpu_product", "cloud_google_com_gke_accelerator", "amd_com_gpu_product_name"});
  if (product.empty()) {
    product = hami.model;
  }
  const double devices = CurrentDevices(capacity, allocatable, tags);
  double cards = hami.count > 0 ? hami.count : CardsBehindDevices(devices, product, tags, node);
  const double plain_cards = cards;

  // Capacity keeps profiles that no longer exist, so only allocatable ones count.
  double footprint = 0;
  for (const auto& [resource, count] : allocatable) {
    const auto profile =
        resource.starts_with(kMigPrefix) && count > 0 ? FindMigProfile(resource, product) : std::nullopt;
    if (!profile) {
      continue;
    }
    const double replicas = std::max(1.0, TagNumber(tags, {resource.substr(0, resource.find("gb") + 2) + "_replicas"}));
    footprint += Bounded(count) / replicas * profile->Footprint();
    node.Offer(names.Intern(MigType(resource)), ToUnits(Bounded(count) / replicas * ToGpus(profile->share())));
    node.instance_share = ToUnits(1 / replicas);
  }
  if (footprint > 0) {
    cards += CardsHolding(footprint);
  }
  // The label counts cards, except where it counts MIG instances or vGPUs. It also shows cards that are not advertised.
  if (!FindMigProfile(product) && !VgpuShare(product)) {
    cards = std::max(cards, TagNumber(tags, {"nvidia_com_gpu_count"}));
  }
  node.by_type_only = footprint > 0 && plain_cards == 0;

  if (!product.empty()) {
    node.Offer(names.Intern(product), ToUnits(footprint > 0 ? plain_cards : cards));
  }
  if (Amount(capacity, "amd_com_gpu") > 0) {
    node.offers = {{names.Intern(kAmdType), ToUnits(cards)}};
    node.by_type_only = true;
  }
  node.AddCards(names.Intern(product.substr(0, std::min(product.find("-MIG-"), product.find("-SHARED")))),
                ToUnits(cards));
  if (devices > 0) {
    node.now.unhealthy_gpus = ToUnits(plain_cards * std::max(0.0, 1 - Devices(allocatable) / devices));
  }
  if (allocatable.contains("cpu")) {
    node.cpus = Amount(allocatable, "cpu");
  }
  if (allocatable.contains("memory")) {
    node.memory_mib = Amount(allocatable, "memory") / limits::kMib;
  }
  if (const double mib = std::max(hami.memory_mib, TagNumber(tags, {"nvidia_com_gpu_memory"})); mib > 0) {
    node.gpu_memory_mib = mib;
  }
  return node;
}

Run MakeRun(const PodFacts& pod, Names& names) {
  Run run{.id = names[names.Intern(pod.space)] + "/" + names[names.Intern(pod.name)],
          .gpus = ToUnits(Devices(pod.requests)),
          .node_count = 1,
          .counted_in = GpuCount::kDevices};
  run.cpus = static_cast<float>(std::min(Amount(pod.requests, "cpu"), 1e8));
  run.memory_mib = static_cast<float>(std::min(Amount(pod.requests, "memory") / limits::kMib, 1e12));
  run.name = names.Intern(pod.name);
  run.account = names.Intern(pod.space);
  run.user = names.Intern(Tag(pod.tags, {"user", "hub_jupyter_org_username", "owner"}));
  run.partition = names.Intern(Tag(pod.tags, {"kai_scheduler_queue", "kueue_x_k8s_io_queue_name", "runai_queue"}));
  run.nodes = names.Intern(pod.node);
  run.kind = KindOfPod(pod);
  run.holds_for_fractions = IsReservationPod(pod.space, pod.name);
  for (const auto& [resource, count] : pod.requests) {
    const auto profile = resource.starts_with(kMigPrefix) && count > 0 ? FindMigProfile(resource) : std::nullopt;
    if (!profile) {
      continue;
    }
    run.gpus += ToUnits(Bounded(count) * ToGpus(profile->share()));
    run.counted_in = GpuCount::kMigInstances;
    run.wanted_model = names.Intern(MigType(resource));
  }
  if (Amount(pod.requests, "amd_com_gpu") > 0) {
    run.wanted_model = names.Intern(kAmdType);
  }
  ReadFraction(pod, run);
  ReadCards(pod, run, names);
  return run;
}

}  // namespace unidle::kubernetes
