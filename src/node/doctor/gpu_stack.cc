#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <span>

#include "base/escape.h"
#include "base/json.h"
#include "base/subprocess.h"
#include "base/system_files.h"
#include "base/text.h"
#include "clients/nvml_library.h"
#include "node/doctor/doctor.h"
#include "node/helper.h"

namespace unidle::doctor {
namespace {

using namespace std::chrono_literals;

constexpr Duration kDriverTime = 20s;
// From NVIDIA's table of minor version compatibility: a major release of CUDA, and the oldest driver that runs it.
constexpr auto kOldestDrivers = std::to_array<std::pair<int, int>>({{13, 580}, {12, 525}, {11, 450}});

// It starts no kernel, so it takes no memory on a GPU that is in use.
constexpr const char* kAskTorch = R"(
import sys
sys.path[:] = [folder for folder in sys.path if folder]
import importlib.util, json, platform
said = {"python": platform.python_version()}
if importlib.util.find_spec("torch"):
    import torch
    flags = getattr(torch._C, "_cuda_getArchFlags", str)() or ""
    said.update(torch=torch.__version__, cuda=torch.version.cuda, hip=torch.version.hip)
    said.update(targets=flags.split(), works=torch.cuda.is_available())
print("\n" + json.dumps(said))
)";

// It has no pointers, so that a helper can send it.
struct Driver {
  struct Card {
    std::array<char, nvml::kTextBytes> name{};
    int major = 0;  // Of its compute capability; 0 if that is not known.
    int minor = 0;
  };
  std::array<char, 200> failure{};
  std::array<char, nvml::kTextBytes> version{};
  std::array<Card, 32> cards{};
  unsigned int count = 0;
  unsigned int unreadable = 0;

  [[nodiscard]] bool is_there() const { return failure[0] == 0 && count > 0; }
  [[nodiscard]] std::span<const Card> Cards() const {
    return std::span(cards).first(std::min<std::size_t>(count, cards.size()));
  }
};

Driver Failed(const std::string& why) {
  Driver driver;
  why.copy(driver.failure.data(), driver.failure.size() - 1);
  return driver;
}

Driver ReadDriver() {
  const Result<nvml::Functions> api = nvml::Start();
  if (!api) {
    return Failed(api.error().message);
  }
  Driver driver;
  nvml::Try(api->nvmlSystemGetDriverVersion, driver.version.data(), nvml::kTextBytes - 1);
  nvml::Try(api->nvmlDeviceGetCount_v2, &driver.count);
  for (unsigned int index = 0; index < driver.Cards().size(); ++index) {
    Driver::Card& card = driver.cards.at(index);
    nvml::Device device{};
    if (nvml::Try(api->nvmlDeviceGetHandleByIndex_v2, index, &device) &&
        nvml::Try(api->nvmlDeviceGetName, device, card.name.data(), nvml::kTextBytes - 1)) {
      nvml::Try(api->nvmlDeviceGetCudaComputeCapability, device, &card.major, &card.minor);
    } else {
      ++driver.unreadable;
    }
  }
  return driver;
}

// On a sick GPU any call can hang.
Driver AskDriver() {
  const Result<node::Helper> helper =
      node::Helper::Start("gpu-reader", [](const File& channel) { node::Send(channel, node::BytesOf(ReadDriver())); });
  const std::string answer = helper ? node::Receive(helper->channel(), kDriverTime).value_or("") : "";
  return node::FromBytes<Driver>(answer).value_or(
      Failed("the driver crashed, or gave no answer in " + FormatDuration(kDriverTime)));
}

void Describe(const Driver& driver, Checkup& checkup) {
  const std::string_view failure = driver.failure.data();
  if (failure.contains("not installed") || (failure.empty() && driver.count == 0)) {
    checkup.push_back(
        {"gpu", Health::kMissing, failure.empty() ? "the driver shows no GPU" : std::string(failure),
         "Only run and agent read GPUs; ask again on a GPU node, or in a job: srun --gpus 1 unidle doctor"});
    return;
  }
  if (!failure.empty() || driver.unreadable > 0) {
    checkup.push_back({"gpu", Health::kBroken,
                       failure.empty() ? fmt::format("{} of {} GPUs cannot be read", driver.unreadable, driver.count)
                                       : std::string(failure),
                       "See nvidia-smi and dmesg; after a driver upgrade, the machine needs a reboot"});
    return;
  }
  std::map<std::string, int> counts;
  for (const Driver::Card& card : driver.Cards()) {
    ++counts[card.name.data()];
  }
  std::vector<std::string> kinds;
  std::ranges::transform(counts, std::back_inserter(kinds),
                         [](const auto& each) { return fmt::format("{} x {}", each.second, each.first); });
  checkup.push_back(
      {"gpu", Health::kOk,
       fmt::format("{}, driver {}", Join(kinds, ", "), driver.version[0] != 0 ? driver.version.data() : "unknown")});
  constexpr int kHopper = 9;
  if (std::ranges::any_of(driver.Cards(),
                          [](const Driver::Card& card) { return card.major > 0 && card.major < kHopper; })) {
    checkup.push_back({"sm_activity", Health::kMissing, "before Hopper, NVML shows only whether some kernel runs",
                       "To tell underfilled GPUs from working ones, run dcgm-exporter with DCGM_FI_PROF_SM_ACTIVE"});
  }
}

// Machine code runs on later cards of its own generation, unless it has a suffix; PTX runs on all later ones.
bool Suits(std::string_view target, const Driver::Card& card) {
  const auto [form, number] = Cut(target, '_');
  const std::int64_t built = ParseInteger(number.substr(0, number.find_first_not_of("0123456789"))).value_or(0);
  const std::int64_t here = 10 * card.major + card.minor;
  if (number.ends_with('a')) {
    return built == here;
  }
  return built <= here && (built / 10 == card.major || (form == "compute" && !number.ends_with('f')));
}

std::string NewestCuda(std::optional<std::int64_t> driver) {
  const auto* known = std::ranges::find_if(kOldestDrivers, [&](const auto& entry) { return driver >= entry.second; });
  return known == kOldestDrivers.end() ? "" : fmt::format(" up to {}.x", known->first);
}

Exam Match(const Driver& driver, Json torch) {
  const std::string cuda = torch["cuda"].Text();
  const auto release = ParseInteger(Cut(driver.version.data(), '.').first);
  const std::string reinstall =
      fmt::format("Install a build of PyTorch for CUDA{}; pytorch.org lists them", NewestCuda(release));
  if (cuda.empty()) {
    return {"cuda", Health::kBroken, "this PyTorch was built without CUDA, and cannot use the GPUs", reinstall};
  }
  const auto* needs =
      std::ranges::find(kOldestDrivers, ParseInteger(Cut(cuda, '.').first), &std::pair<int, int>::first);
  // With NVIDIA's compatibility package, it works on an older driver than the table says.
  if (!torch["works"].IsTrue() && needs != kOldestDrivers.end() && release && release < needs->second) {
    return {"cuda", Health::kBroken,
            fmt::format("CUDA {} needs driver {} or later, and this is {}", cuda, needs->second, driver.version.data()),
            reinstall + ". Or upgrade the driver"};
  }
  if (!torch["works"].IsTrue()) {
    return {"cuda", Health::kBroken, fmt::format("PyTorch, with CUDA {}, finds no GPU that it can use", cuda),
            "Check CUDA_VISIBLE_DEVICES, and that LD_LIBRARY_PATH holds no stub or older libcuda"};
  }
  const std::vector<Json> targets = torch["targets"].Items();
  for (const Driver::Card& card : driver.Cards()) {
    if (card.major > 0 && !targets.empty() &&
        std::ranges::none_of(targets, [&](const Json& each) { return Suits(each.String(), card); })) {
      return {"cuda", Health::kBroken,
              fmt::format("this PyTorch has no kernels for the {} (sm_{}{}), only for {}", card.name.data(), card.major,
                          card.minor, torch["targets"].Text()),
              "Install a build of PyTorch that lists that GPU; pytorch.org has them"};
    }
  }
  return {"cuda", Health::kOk, fmt::format("CUDA {} suits this driver and its GPUs", cuda)};
}

}  // namespace

void ExamineGpuStack(const std::string& python, Checkup& checkup) {
  const Driver driver = AskDriver();
  Describe(driver, checkup);
  const std::string program =
      !python.empty() ? python : FindProgram(FindProgram("python").empty() ? "python3" : "python");
  constexpr const char* kGetTorch =
      "Dry runs and the step times of run need PyTorch 2. Name your job's interpreter with --python, or: pip install "
      "torch";
  if (program.empty()) {
    checkup.push_back({"pytorch", Health::kMissing, "there is no python on PATH", kGetTorch});
    return;
  }
  const Result<std::string> said = CaptureText({.arguments = {program, "-c", kAskTorch}});
  JsonParser parser;
  const std::string_view lines = said ? Trim(*said) : "";
  const Json torch = parser.Parse(lines.substr(lines.rfind('\n') + 1)).value_or(Json());
  if (!torch["python"].present()) {
    checkup.push_back({"pytorch", Health::kBroken,
                       said ? program + " gave an answer that is not Python's" : said.error().message,
                       "Correct --python, or see what this says: " + ForShell(program) + " -c 'import torch'"});
    return;
  }
  const std::string version = torch["torch"].Text();
  if (ParseInteger(Cut(version, '.').first) < 2) {
    checkup.push_back({"pytorch", Health::kMissing,
                       fmt::format("{} has {}", program, version.empty() ? "no PyTorch" : "PyTorch " + version),
                       kGetTorch});
  } else {
    const std::string build = torch["cuda"].present()
                                  ? "CUDA " + torch["cuda"].Text()
                                  : (torch["hip"].present() ? "ROCm " + torch["hip"].Text() : "the CPU");
    checkup.push_back({"pytorch", Health::kOk,
                       fmt::format("{} for {}, in Python {} ({})", version, build, torch["python"].Text(), program)});
  }
  if (!version.empty() && driver.is_there()) {
    checkup.push_back(Match(driver, torch));
  }
}

}  // namespace unidle::doctor
