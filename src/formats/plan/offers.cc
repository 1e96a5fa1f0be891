#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <filesystem>
#include <map>

#include "base/escape.h"
#include "formats/plan/readers.h"
#include "formats/table/strict_table.h"
#include "model/gpu.h"
#include "model/places.h"

namespace unidle {
namespace {

constexpr double kMostGpusPerNode = 128;

constexpr std::size_t kMostOffers = 500'000;

// The first tier of each list price for traffic to the internet, in USD a gigabyte.
constexpr auto kEgressPrices = std::to_array<std::pair<std::string_view, double>>({{"aws", 0.09},
                                                                                   {"gcp", 0.12},
                                                                                   {"azure", 0.087},
                                                                                   {"oci", 0.0085},
                                                                                   {"nebius", 0.015},
                                                                                   {"lambda", 0},
                                                                                   {"runpod", 0},
                                                                                   {"scaleway", 0}});

// A catalog is named for its provider, or is the vms.csv in the provider's folder.
std::string ProviderOf(const std::string& path) {
  std::error_code ignored;
  const std::filesystem::path file = std::filesystem::absolute(path, ignored);
  const std::string name = Lower(file.filename().string().starts_with("vms.") ? file.parent_path().filename().string()
                                                                              : file.filename().string());
  return path == "-" ? "catalog" : RepairUtf8(name.substr(0, name.find_first_of("-_. ", 1)));
}

class OfferReader {
 public:
  OfferReader(StrictTable& table, std::string provider, std::span<const GpuModel> gpus, Notes& notes)
      : table_(table), provider_(std::move(provider)), gpus_(gpus), notes_(notes) {}

  Result<std::vector<Offer>> Read() {
    if (!price_ && !gpu_price_) {
      return table_.Fault("there is no column named price or price_per_gpu_hour");
    }
    if (table_.Find({"gpu"})) {
      for (const std::string& column : table_.UnaskedColumns()) {
        notes_.Warn("offer_column_unused", "a price list has columns that mean nothing here", column);
      }
    }
    std::vector<Offer> offers;
    while (UNIDLE_TRY(table_.Next())) {
      UNIDLE_TRY(AddRow(offers));
      if (offers.size() > kMostOffers) {
        return table_.Fault("more than the limit of 500,000 offers");
      }
    }
    return offers;
  }

 private:
  // A catalog has few GPUs and regions in many rows.
  GpuMatch Match(std::string_view name) {
    const auto found = matches_.find(name);
    return (found != matches_.end() ? found : matches_.emplace(name, MatchGpu(name, gpus_)).first)->second;
  }

  std::string Country(std::string_view region) {
    const auto found = countries_.find(region);
    return (found != countries_.end() ? found : countries_.emplace(region, CountryOf(region)).first)->second;
  }

  // Catalogs list an SXM and a PCIe card under one word, and tell them apart elsewhere in the row, if at all.
  Result<const GpuModel*> ModelOf(std::string_view name, double count, std::string_view provider) {
    std::string full(name);
    const std::string instance = Lower(table_.Text(instance_));
    const std::string hints = instance + Lower(table_.Text(info_));
    if (Squash(name) == "rtx6000" && instance.starts_with("gpu-rtx6000")) {
      full = "RTX PRO 6000";  // Nebius.
    }
    const std::optional<double> gigabytes = UNIDLE_TRY(table_.Amount(gpu_memory_));
    if (gigabytes) {
      full += fmt::format(" {:.0f}GB", *gigabytes);
    } else if (Squash(name) == "v100" && instance.starts_with("p3dn")) {
      full += " 32GB";
    }
    if (!ContainsAny(Lower(name), {"sxm", "pcie", "nvl"})) {
      // Azure's NC series has cards, and its ND series has boards. RunPod names its boards.
      const bool is_card = instance.starts_with("standard_nc");
      const bool is_nvl = (hints.contains("nvl") && !hints.contains("nvlink")) || (is_card && Squash(name) == "h100");
      full +=
          is_nvl ? " NVL"
                 : (is_card || hints.contains("pcie") || (provider == "runpod" && Lower(name).contains("100")) ? " PCIe"
                                                                                                               : "");
    }
    const GpuModel* own = std::ranges::count(gpus_, name, &GpuModel::name) > 0 ? Match(name).model : nullptr;
    const GpuMatch match = Match(full);
    const GpuModel* model = own != nullptr && !gigabytes ? own : (match.exact ? match.model : nullptr);
    if (count > kMostGpusPerNode) {
      notes_.Warn("offer_too_large", "offers of over 128 GPUs in one node are left out", name);
      return nullptr;
    }
    // A slice of a card is sold under the card's name.
    if (model == nullptr || count != std::floor(count) || FindMigProfile(Lower(name)) ||
        gigabytes.value_or(INFINITY) < 0.85 * model->memory_gb || ListedMebibytes() < 0.55 * model->memory_mib) {
      notes_.Warn(
          "offer_unknown_gpu",
          "offers are left out for a part of a GPU, or for a GPU that is not in the table; --gpu-table adds one", name);
      return nullptr;
    }
    return model;
  }

  // SkyPilot's own figure is often 0, in another unit or for the whole node, so it only shows a part of a card.
  [[nodiscard]] double ListedMebibytes() const {
    const std::string_view info = table_.Text(info_);
    const std::string_view rest = info.substr(std::min(info.find("SizeInMiB"), info.size()));
    const std::string_view value = Cut(rest, ':').second;
    const double size = ParseNumber(Trim(value.substr(0, value.find_first_of(",}")))).value_or(0);
    return size >= 1024 ? size : INFINITY;
  }

  Status AddRow(std::vector<Offer>& offers) {
    const std::string_view name = table_.Text(gpu_);
    const std::optional<double> count = UNIDLE_TRY(table_.Amount(count_));
    if (name.empty() || count == 0) {
      return {};
    }
    Offer offer{.provider = RepairUtf8(table_.Text(provider_column_)),
                .instance = RepairUtf8(table_.Text(instance_)),
                .gpu_name = RepairUtf8(name)};
    offer.provider = offer.provider.empty() ? provider_ : offer.provider;
    offer.gpu = UNIDLE_TRY(ModelOf(name, count.value_or(1), Lower(offer.provider)));
    if (offer.gpu == nullptr) {
      return {};
    }
    offer.by_the_gpu = gpu_price_ || !count;
    offer.gpus_per_node = static_cast<int>(count.value_or(8));
    offer.region = RepairUtf8(table_.Text(region_));
    offer.country = Country(table_.Text(country_).empty() ? offer.region : table_.Text(country_));
    // These use the names of AWS's regions for other places.
    if (table_.Text(country_).empty() &&
        ContainsAny(Lower(offer.provider), {"alibaba", "aliyun", "alicloud", "huawei"})) {
      offer.country.clear();
    }
    offer.partition = RepairUtf8(table_.Text(partition_));
    offer.cpus = UNIDLE_TRY(table_.Amount(cpus_));
    offer.memory_gib = UNIDLE_TRY(table_.Amount(memory_));
    offer.network_gbit_per_s = UNIDLE_TRY(table_.Amount(network_));
    for (std::optional<double>* amount : {&offer.cpus, &offer.memory_gib, &offer.network_gbit_per_s}) {
      *amount = *amount > 0 ? *amount : std::nullopt;
    }
    offer.egress_price_per_gb = UNIDLE_TRY(table_.Amount(egress_));
    if (const auto* known =
            std::ranges::find(kEgressPrices, Lower(offer.provider), &decltype(kEgressPrices)::value_type::first);
        known != kEgressPrices.end() && !offer.egress_price_per_gb) {
      offer.egress_price_per_gb = known->second;
    }
    if (!table_.Text(nodes_).empty()) {
      offer.nodes = static_cast<int>(UNIDLE_TRY(table_.Whole(nodes_, 1'000'000, 0)));
    }
    return AddPrices(offer, offers);
  }

  Status AddPrices(Offer offer, std::vector<Offer>& offers) {
    const double times = offer.by_the_gpu ? offer.gpus_per_node : 1;
    const std::string flag = Lower(table_.Text(spot_));
    if (!IsOneOf(flag, {"", "true", "false", "yes", "no", "1", "0"})) {
      return table_.Fault("spot is " + Quoted(flag) + "; write true or false");
    }
    const std::optional<double> price = UNIDLE_TRY(table_.Amount(gpu_price_ ? gpu_price_ : price_));
    const std::optional<double> spot_price = UNIDLE_TRY(table_.Amount(spot_price_));
    // Google Cloud prices an accelerator apart from the machine that it needs.
    if (accelerator_ && instance_ && offer.instance.empty()) {
      notes_.Warn("offer_without_host", "some offers price a GPU without its host, so their cost is too low",
                  offer.gpu_name);
    }
    // Catalogs write 0 where they have no price.
    if (!(price > 0) && !(spot_price > 0)) {
      notes_.Warn("offer_unpriced", "offers without a price are left out",
                  offer.instance.empty() ? offer.gpu_name : offer.instance);
    }
    for (const auto& [amount, spot] :
         {std::pair(price, IsOneOf(flag, {"true", "yes", "1"})), std::pair(spot_price, true)}) {
      if (amount > 0) {
        offer.price_per_node_hour = *amount * times;
        offer.spot = spot;
        offers.push_back(offer);
      }
    }
    return {};
  }

  using Column = StrictTable::Column;
  StrictTable& table_;
  std::string provider_;
  std::span<const GpuModel> gpus_;
  Notes& notes_;
  std::map<std::string, GpuMatch, std::less<>> matches_;
  std::map<std::string, std::string, std::less<>> countries_;
  Column accelerator_ = table_.Find({"AcceleratorName"});
  Column gpu_ = table_.Find({"AcceleratorName", "gpu_name", "gpu"});
  Column count_ = table_.Find({"AcceleratorCount", "gpu_count", "gpus", "gpus_per_node"});
  Column instance_ = table_.Find({"InstanceType", "instance_name", "instance"});
  Column info_ = table_.Find({"GpuInfo"});
  Column gpu_memory_ = table_.Find({"gpu_memory"});
  Column price_ = table_.Find({"price", "price_per_hour"});
  Column gpu_price_ = table_.Find({"price_per_gpu_hour"});
  Column spot_price_ = table_.Find({"SpotPrice"});
  Column spot_ = table_.Find({"spot"});
  Column region_ = table_.Find({"region", "location"});
  Column country_ = table_.Find({"country"});
  Column provider_column_ = table_.Find({"provider"});
  Column partition_ = table_.Find({"partition"});
  Column cpus_ = table_.Find({"vCPUs", "cpu", "cpus"});
  Column memory_ = table_.Find({"MemoryGiB", "memory"});
  Column network_ = table_.Find({"network_gbit_per_s"});
  Column egress_ = table_.Find({"egress_price_per_gb"});
  Column nodes_ = table_.Find({"nodes"});
};

}  // namespace

Result<std::vector<Offer>> ReadOffers(const std::string& path, std::span<const GpuModel> gpus, Notes& notes) {
  Input input = UNIDLE_TRY(Input::Open(path));
  StrictTable table = UNIDLE_TRY(StrictTable::From(std::move(input), {"AcceleratorName", "gpu_name", "gpu"},
                                                   "gpu,gpus,price,region, or that of a SkyPilot or gpuhunt catalog"));
  return OfferReader(table, ProviderOf(path), gpus, notes).Read();
}

}  // namespace unidle
