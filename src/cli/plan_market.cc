#include "cli/plan_market.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/escape.h"
#include "base/progress.h"
#include "base/text.h"
#include "formats/plan/readers.h"
#include "formats/read.h"

namespace unidle::cli {
namespace {

constexpr int kMostGpus = 1 << 17;

std::vector<std::string> Items(const std::vector<std::string>& lists) {
  std::vector<std::string> items;
  for (const std::string& list : lists) {
    for (const std::string_view item : Split(list, ',')) {
      items.emplace_back(Trim(item));
    }
  }
  return items;
}

Result<std::optional<double>> Amount(const char* flag, const std::string& text, double least) {
  const auto number = ParseNumber(text.starts_with('$') ? text.substr(1) : text);
  if (!text.empty() && (!number || *number < least || *number > 1e15)) {
    return InputError(fmt::format("{} {}: write a plain number, from {}", flag, Quoted(text), least));
  }
  return number;
}

Offer Indicative(const GpuModel& gpu, const PriceList& prices, std::optional<int> gpus_per_node) {
  const Price price = prices.For(gpu, gpu.name);
  const int node = gpus_per_node.value_or(gpu.family == "gb200" ? 4 : (gpu.family == "gh200" ? 1 : 8));
  return {.provider = std::string(kIndicative),
          .gpu = &gpu,
          .gpus_per_node = node,
          .by_the_gpu = true,
          .price_per_node_hour = price.per_gpu_hour * node,
          .price_assumed = price.assumed};
}

Result<std::vector<Offer>> ListedOffers(const MarketFlags& flags, std::span<const GpuModel> table, Notes& notes) {
  std::vector<Offer> offers;
  for (const std::string& path : flags.offers) {
    std::error_code ignored;
    const bool is_folder = std::filesystem::is_directory(path, ignored);
    for (const std::string& file : is_folder ? UNIDLE_TRY(ListFolder(path)) : std::vector{path}) {
      // SkyPilot keeps lists of images and regions beside its catalogs.
      if (!is_folder ||
          (file.contains(".csv") && !ContainsAny(file.substr(path.size()), {"images", "mapping", "common/"}))) {
        std::ranges::move(UNIDLE_TRY(ReadOffers(file, table, notes)), std::back_inserter(offers));
      }
    }
  }
  if (!flags.cluster.empty()) {
    Records records;
    Progress progress;
    UNIDLE_TRY(ReadPaths(flags.cluster, records, progress));
    if (records.nodes.empty()) {
      return InputError("--cluster needs a list of nodes: scontrol show nodes, or kubectl get nodes -o json");
    }
    std::ranges::move(OffersOf(records, table, UNIDLE_TRY(flags.money.Prices()), notes), std::back_inserter(offers));
  }
  return offers;
}

Result<std::vector<Offer>> OffersFrom(const MarketFlags& flags, std::span<const GpuModel> table, Notes& notes) {
  const std::vector<std::string> names = Items(flags.gpu_names);
  std::vector<const GpuModel*> wanted;
  wanted.reserve(names.size());
  for (const std::string& name : names) {
    wanted.push_back(UNIDLE_TRY(NamedGpu("--gpu", name, table)));
  }
  const auto node = UNIDLE_TRY(WholeIfGiven("--gpus-per-node", flags.gpus_per_node, 1, 128));
  std::vector<Offer> offers;
  if (flags.offers.empty() && flags.cluster.empty()) {
    const PriceList prices = UNIDLE_TRY(flags.money.Prices());
    for (const GpuModel& gpu : table) {
      if (wanted.empty() ? gpu.common : std::ranges::count(wanted, &gpu) > 0) {
        offers.push_back(Indicative(gpu, prices, node));
        if (offers.back().price_assumed && gpu.usd_per_hour == 0) {
          return InputError(Quoted(gpu.name) + " has no price; give --price, or usd_per_hour in its table");
        }
      }
    }
    return offers;
  }
  if (node) {
    return InputError("--gpus-per-node is for the indicative prices; offers and clusters state their own");
  }
  offers = UNIDLE_TRY(ListedOffers(flags, table, notes));
  if (offers.empty()) {
    return InputError("no offer or node has a whole GPU that is in the table, and a price");
  }
  if (!flags.money.prices.empty() && flags.cluster.empty()) {
    notes.Warn("price_unused", "--price is not used, since the offers have their own");
  }
  std::erase_if(offers, [&](const Offer& offer) {
    // Among offers, a family's bare word stands for all of its models.
    const bool named = std::ranges::count(wanted, offer.gpu) > 0 ||
                       std::ranges::count(names, offer.gpu->family, Squash) > 0 ||
                       std::ranges::count(names, Squash(offer.gpu_name), Squash) > 0;
    return (offer.spot && !flags.spot) || (!wanted.empty() && !named);
  });
  return offers;
}

}  // namespace

Result<const GpuModel*> NamedGpu(const char* flag, std::string_view name, std::span<const GpuModel> table) {
  const GpuMatch match = MatchGpu(name, table);
  if (!match.exact || FindMigProfile(Lower(name)) || VgpuShare(name)) {
    return InputError(fmt::format("{} {} is not in the GPU table{}; see --list-gpus, or add it with --gpu-table", flag,
                                  Quoted(name),
                                  match.model == nullptr ? "" : ", whose nearest is " + match.model->name));
  }
  return match.model;
}

std::vector<Option> MarketFlags::Options() {
  constexpr const char* kHardware = "Hardware and prices";
  constexpr const char* kChoice = "Choice";
  std::vector<Option> options = {
      {"--gpu", &gpu_names, "NAME,...", "Only these GPU models", kHardware},
      {"--gpus", &gpus, "N", "Exactly this many", kHardware},
      {"--max-gpus", &max_gpus, "N", "At most this many (256; 16 to serve; in a dry run, its own)", kHardware},
      {"--offers", &offers, "FILE", "A SkyPilot or gpuhunt catalog, a price list, or a folder of them", kHardware},
      {"--cluster", &cluster, "FILE", "Your own nodes, from scontrol, sinfo or kubectl", kHardware},
      {"--gpu-table", &gpu_table, "FILE", "More GPU models, or corrections", kHardware},
      {"--gpus-per-node", &gpus_per_node, "N", "Without offers (8)", kHardware},
      {"--network", &network, "GBIT", "Gb/s of each node", kHardware},
      {"--spot", &spot, "", "Also spot offers, with the work that they lose", kHardware},
      {"--spot-lifetime", &spot_lifetime, "DURATION", "Until a spot node is taken away, on average (24h)", kHardware},
      {"--egress", &egress, "SIZE", "Data that leaves the provider (the trained weights)", kHardware},
      {"--egress-price", &egress_price, "PRICE", "For a GB (the provider's)", kHardware},
      {"--optimize", &optimize, "GOAL", "cost (the default) or time", kChoice},
      {"--deadline", &deadline, "DURATION", "For the slow end of the range, such as 48h", kChoice},
      {"--budget", &budget, "AMOUNT", "For the dear end of the range", kChoice},
      {"--region", &regions, "PLACE,...", "Only offers known to be in eu, eea, europe, us, de, us-east-1, ...", kChoice,
       true},
  };
  std::ranges::move(money.Options(kHardware), std::back_inserter(options));
  return options;
}

Result<std::vector<GpuModel>> MarketFlags::Table() const {
  return gpu_table.empty() ? BundledGpus() : ReadGpuTable(gpu_table);
}

Status MarketFlags::Describe(std::span<const GpuModel> table, predict::Request& request, Notes& notes) const {
  request.gpus = UNIDLE_TRY(WholeIfGiven("--gpus", gpus, 1, kMostGpus));
  request.most_gpus = UNIDLE_TRY(WholeIfGiven("--max-gpus", max_gpus, 1, kMostGpus)).value_or(request.most_gpus);
  request.network_gbit_per_s = UNIDLE_TRY(Amount("--network", network, 0.01));
  request.deadline_s = UNIDLE_TRY(SecondsIfGiven("--deadline", deadline));
  request.budget = UNIDLE_TRY(Amount("--budget", budget, 0));
  request.egress_bytes = UNIDLE_TRY(BytesIfGiven("--egress", egress));
  request.egress_price_per_gb = UNIDLE_TRY(Amount("--egress-price", egress_price, 0));
  request.spot_lifetime_s =
      UNIDLE_TRY(SecondsIfGiven("--spot-lifetime", spot_lifetime)).value_or(request.spot_lifetime_s);
  constexpr auto kGoals = std::to_array<std::string_view>({"cost", "time"});
  request.goal =
      static_cast<predict::Goal>(UNIDLE_TRY(OneOf("--optimize", optimize.empty() ? "cost" : optimize, kGoals)));
  request.places = Places(Items(regions));
  request.offers = UNIDLE_TRY(OffersFrom(*this, table, notes));
  if (request.offers.empty()) {
    return InputError(fmt::format("none of the offers has {}{}",
                                  gpu_names.empty() ? "an on-demand price" : "that --gpu",
                                  spot ? "" : ", unless it is a spot offer (--spot)"));
  }
  if (spot && std::ranges::none_of(request.offers, &Offer::spot)) {
    notes.Warn("no_spot_offers",
               "--spot changes nothing, since no offer has a spot price; give a catalog with --offers");
  }
  for (const std::string& word : request.places.words()) {
    const auto is_there = [&](const Offer& offer) { return !word.empty() && Lower(offer.region) == Lower(word); };
    if (!Places::IsGroupOrCountry(word) && std::ranges::none_of(request.offers, is_there)) {
      return InputError("--region " + Quoted(word) +
                        " is no group such as eu, no country's code such as de, and no offer's region");
    }
  }
  return {};
}

}  // namespace unidle::cli
