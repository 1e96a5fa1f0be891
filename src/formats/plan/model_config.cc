#include <fmt/core.h>

#include <algorithm>

#include "base/escape.h"
#include "formats/plan/config.h"
#include "formats/plan/json_document.h"
#include "formats/plan/readers.h"

namespace unidle {
namespace {

constexpr const char* kDryRun = "; plan it from its script instead: unidle plan -- python train.py";

std::optional<NumberType> StoredType(Json quantization) {
  std::string words = Lower(quantization["quant_method"].Text() + " " + quantization["quant_algo"].Text());
  double bits = quantization["bits"].Number().value_or(quantization["w_bit"].Number().value_or(0));
  for (const auto& [name, group] : quantization["config_groups"].Members()) {
    bits = std::max(bits, group["weights"]["num_bits"].Number().value_or(0));
  }
  if (bits == 4 || words.contains("fp4") || quantization["load_in_4bit"].IsTrue()) {
    return NumberType::kFp4;
  }
  if (bits == 8 || words.contains("fp8") || quantization["load_in_8bit"].IsTrue()) {
    return NumberType::kFp8;
  }
  return std::nullopt;
}

}  // namespace

Result<Network> ReadModelConfig(Input& input) {
  JsonDocument document;
  const Json root = UNIDLE_TRY(document.Read(input));
  if (root["peft_type"].present()) {
    return document.Fault("peft_type", "this is an adapter's config; plan its base model with --method lora");
  }
  if (root["kind"].String() == "plan" && root["schema"].present()) {
    return document.Fault("kind", "this is a saved plan, which unidle submit reads; give the model's config.json");
  }
  const std::string type = root["model_type"].Text();
  if (type.empty()) {
    return document.Fault("",
                          fmt::format("there is no model_type, so this is not a Hugging Face config.json{}", kDryRun));
  }
  std::optional<hub::Config::Fault> fault;
  const hub::Config config(root, "", fault);
  std::optional<Network> network = hub::ReadMultimodal(type, config);
  if (!network) {
    // Kimi K2 names its own type for DeepSeek's architecture.
    const std::string head = root["architectures"].At(0).Text();
    network = hub::ReadDecoder(type == "kimi_k2" && head.starts_with("DeepseekV3") ? "deepseek_v3" : type, config);
    network = network ? network : hub::ReadEncoder(type, config, head);
    // A whole config states its sizes. Only a nested one leans on defaults for them.
    for (const Words keys : {Words{"hidden_size", "n_embd"}, Words{"num_hidden_layers", "n_layer"}}) {
      static_cast<void>(config.Size(keys));
    }
  }
  if (!network) {
    return document.Fault("model_type",
                          fmt::format("the architecture {} is not one that unidle knows{}", Quoted(type), kDryRun));
  }
  if (fault) {
    return document.Fault(fault->key, fault->cause + (ContainsAny(fault->cause, {"knows", "modelled"}) ? kDryRun : ""));
  }
  network->stored_type = StoredType(root["quantization_config"]);
  return *network;
}

}  // namespace unidle
