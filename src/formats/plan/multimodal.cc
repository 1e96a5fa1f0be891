#include <algorithm>
#include <array>
#include <cmath>

#include "base/escape.h"
#include "formats/plan/config.h"

// A language model with a vision tower. The towers are only counted.
namespace unidle::hub {
namespace {

struct Wrapper {
  std::string_view type;
  std::string_view text;  // The types of its parts, where it does not state them.
  std::string_view vision;
};

constexpr auto kWrappers = std::to_array<Wrapper>({
    {"llava", "llama", "clip_vision_model"},
    {"llava_next", "llama", "clip_vision_model"},
    {"llava_onevision", "qwen2", "siglip_vision_model"},
    {"llama4", "llama4_text", "llama4"},
    {"mistral3", "mistral", "pixtral"},
    {"paligemma", "gemma", "siglip_vision_model"},
    {"gemma3", "gemma3_text", "siglip_vision_model"},
    {"gemma4", "gemma4_text", "gemma4"},
    {"qwen2_vl", "qwen2", "qwen"},
    {"qwen2_5_vl", "qwen2", "qwen"},
    {"qwen3_vl", "qwen3", "qwen"},
    {"qwen3_vl_moe", "qwen3_moe", "qwen"},
});

double Dense(double inputs, double outputs, bool bias = true) { return (inputs + (bias ? 1 : 0)) * outputs; }

// Two LayerNorms, attention and an MLP, all with biases.
double ClassicLayer(double hidden, double width) {
  return 4 * hidden + 4 * Dense(hidden, hidden) + Dense(hidden, width) + Dense(width, hidden);
}

double PatchInputs(const Config& tower) {
  return tower.Size({"num_channels", "in_channels", "in_chans"}, 3) * std::pow(tower.Size({"patch_size"}), 2);
}

double Patches(const Config& tower) {
  return std::pow(std::floor(tower.Size({"image_size"}) / tower.Size({"patch_size"})), 2);
}

double QwenTower(std::string_view type, const Config& tower, double text) {
  const double hidden = type == "qwen2_vl" ? tower.Size({"embed_dim"}, 1280) : tower.Size({"hidden_size"});
  const double depth = tower.Size({"depth"}, type.starts_with("qwen2") ? 32 : 27);
  const double merged = hidden * std::pow(tower.Size({"spatial_merge_size"}, 2), 2);
  const double merger = Dense(merged, merged) + Dense(merged, text);
  const double patch = PatchInputs(tower) * tower.Size({"temporal_patch_size"}, 2) * hidden;
  if (type == "qwen2_vl") {
    return patch + depth * ClassicLayer(hidden, hidden * tower.Size({"mlp_ratio"}, 4)) + 2 * hidden + merger;
  }
  const double width = tower.Size({"intermediate_size"});
  if (type == "qwen2_5_vl") {
    return patch + depth * (ClassicLayer(hidden, width) + Dense(hidden, width) - 2 * hidden) + hidden + merger;
  }
  const Json taps = tower["deepstack_visual_indexes"];
  return patch + hidden * (3 + tower.Size({"num_position_embeddings"}, 2304)) + depth * ClassicLayer(hidden, width) +
         merger + (taps.present() ? static_cast<double>(taps.Items().size()) : 3) * (2 * merged + merger);
}

// The towers that have these three sizes.
std::optional<double> Tower(std::string_view type, const Config& tower) {
  const double hidden = tower.Size({"hidden_size"});
  const double width = tower.Size({"intermediate_size"});
  const double layers = tower.Size({"num_hidden_layers"});
  const double patch = PatchInputs(tower) * hidden;
  if (type == "clip_vision_model") {
    return patch + hidden * (Patches(tower) + 6) + layers * ClassicLayer(hidden, width);
  }
  if (type == "siglip_vision_model") {
    const double head = tower.Flag("vision_use_head", true) ? ClassicLayer(hidden, width) - hidden : 0;
    return patch + hidden * (Patches(tower) + 3) + layers * ClassicLayer(hidden, width) + head;
  }
  if (type == "pixtral") {
    return patch + hidden + layers * hidden * (4 * hidden + 3 * width + 2);
  }
  if (type == "llama4") {
    const double adapter =
        width * tower.Size({"projector_input_dim"}) + std::pow(tower.Size({"projector_output_dim"}), 2);
    return patch + hidden * (Patches(tower) + 6) + layers * ClassicLayer(hidden, width) + adapter;
  }
  if (type == "gemma4") {
    const double head = tower.Size({"head_dim"}, 64);
    const double heads = tower.Size({"num_attention_heads"}, 12) + tower.Size({"num_key_value_heads"}, 12);
    return patch + 2 * hidden * tower.Size({"position_embedding_size"}, 10240) +
           layers * (hidden * (2 * heads * head + 3 * width + 4) + 2 * head);
  }
  return std::nullopt;
}

double Projector(std::string_view type, const Config& config, const Config& tower, double text) {
  const double vision = tower.Size({"hidden_size"});
  if (type.starts_with("llava") || type == "mistral3") {
    const bool bias = config.Flag("multimodal_projector_bias", type != "mistral3");
    const auto taps = std::max<double>(1, static_cast<double>(config["vision_feature_layer"].Items().size()));
    const double merger = vision + std::pow(vision * config.Size({"spatial_merge_size"}, 2), 2);
    return Dense(vision * taps, text, bias) + Dense(text, text, bias) +
           (type == "mistral3" ? merger : (type == "llava" ? 0 : text));
  }
  if (type == "llama4") {
    return tower.Size({"vision_output_dim"}) * text;
  }
  return vision * text + (type == "paligemma" ? text : (type == "gemma3" ? vision : 0));
}

}  // namespace

std::optional<Network> ReadMultimodal(std::string_view type, const Config& config) {
  const auto* wrapper = std::ranges::find(kWrappers, type, &Wrapper::type);
  if (wrapper == kWrappers.end()) {
    return std::nullopt;
  }
  // The first Qwen-VL files keep the language model's keys at the top.
  const Config text = config["text_config"].is_object() ? config.Inner("text_config", "") : config;
  const std::string_view stated = config["text_config"]["model_type"].String();
  const std::string_view text_type = stated.empty() || type.starts_with("qwen") ? wrapper->text : stated;
  std::optional<Network> network = ReadDecoder(text_type, text);
  if (!network) {
    config.Refuse("text_config", "its language model, of type " + Quoted(text_type) + ", is not one that unidle knows");
    return Network{};
  }
  network->type = type;
  // Older files of these kinds state it for the language model alone, beside a default for the whole.
  const bool text_decides = type.starts_with("llava") || type.starts_with("qwen2");
  network->tied = config.Flag("tie_word_embeddings", network->tied) || (text_decides && network->tied);
  if (config["audio_config"].is_object()) {
    config.Refuse("audio_config", "audio towers are not modelled");
  }
  if (!config["vision_config"].is_object()) {
    config.Refuse("vision_config", "vision_config is missing");
  }
  if (wrapper->vision == "qwen") {
    const Config tower = config.Inner("vision_config", type.starts_with("qwen2") ? "patch_size=14" : "patch_size=16");
    network->tower_parameters = QwenTower(type, tower, network->hidden);
    return network;
  }
  const std::string_view named = config["vision_config"]["model_type"].String();
  const std::string_view vision = type.starts_with("llava") && !named.empty() ? named : wrapper->vision;
  const Config tower = config.Inner("vision_config", "image_size=224 patch_size=16");
  const std::optional<double> parameters = Tower(vision, tower);
  if (!parameters) {
    config.Refuse("vision_config", "its vision tower, of type " + Quoted(vision) + ", is not one that unidle knows");
  }
  network->tower_parameters = parameters.value_or(0) + Projector(type, config, tower, network->hidden);
  return network;
}

}  // namespace unidle::hub
