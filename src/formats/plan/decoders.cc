#include <algorithm>
#include <array>
#include <cmath>
#include <tuple>

#include "formats/plan/config.h"

namespace unidle::hub {
namespace {

constexpr double kMostLayers = 1024;

struct Family {
  std::string_view type;
  std::string_view defaults;  // Transformers', and in capitals what its code for the family fixes.
};

constexpr auto kFamilies = std::to_array<Family>({
    {"llama", "vocab_size=32000 hidden_size=4096 intermediate_size=11008 num_hidden_layers=32 num_attention_heads=32"},
    {"llama4_text", "vocab_size=202048 num_key_value_heads=8 head_dim=128 attention_chunk_size=8192"},
    {"mistral",
     "vocab_size=32000 hidden_size=4096 intermediate_size=14336 num_hidden_layers=32 num_attention_heads=32 "
     "num_key_value_heads=8 sliding_window=4096"},
    {"ministral", "num_key_value_heads=8 sliding_window=4096"},
    {"ministral3", "num_key_value_heads=8 head_dim=128"},
    {"mixtral", "num_key_value_heads=8 num_experts=8 num_experts_per_tok=2"},
    {"phi3", ""},
    {"qwen2", "vocab_size=151936 sliding_window=4096 QKV_BIAS=1"},
    {"qwen2_moe", "sliding_window=4096 num_experts=60 num_experts_per_tok=4 QKV_BIAS=1"},
    {"qwen3", "vocab_size=151936 head_dim=128 sliding_window=4096 HEAD_NORMS=1"},
    {"qwen3_moe", "num_key_value_heads=4 sliding_window=4096 num_experts=128 num_experts_per_tok=8 HEAD_NORMS=1"},
    {"gemma", "vocab_size=256000 num_key_value_heads=16 head_dim=256 tie_word_embeddings=1"},
    {"gemma2",
     "vocab_size=256000 num_attention_heads=8 num_key_value_heads=4 head_dim=256 tie_word_embeddings=1 "
     "sliding_window=4096 sliding_window_pattern=2 NORMS=4"},
    {"gemma3_text",
     "vocab_size=262208 num_attention_heads=8 num_key_value_heads=4 head_dim=256 tie_word_embeddings=1 "
     "sliding_window=4096 sliding_window_pattern=6 NORMS=4 HEAD_NORMS=1"},
    {"gemma4_text",
     "vocab_size=262144 num_attention_heads=8 num_key_value_heads=4 head_dim=256 global_head_dim=512 "
     "tie_word_embeddings=1 sliding_window=512 sliding_window_pattern=6 hidden_size_per_layer_input=256 NORMS=4 "
     "HEAD_NORMS=1"},
    {"deepseek", ""},
    {"deepseek_v2",
     "kv_lora_rank=512 q_lora_rank=1536 qk_nope_head_dim=128 qk_rope_head_dim=64 v_head_dim=128 n_shared_experts=2"},
    {"deepseek_v3",
     "kv_lora_rank=512 q_lora_rank=1536 qk_nope_head_dim=128 qk_rope_head_dim=64 v_head_dim=128 n_shared_experts=1 "
     "first_k_dense_replace=3"},
    {"gpt2", "tie_word_embeddings=1 max_position_embeddings=1024 attn_pdrop=0.1 resid_pdrop=0.1 use_bias=1 CLASSIC=1"},
    {"gpt_neox", "attention_bias=1 use_bias=1 CLASSIC=1"},
    {"starcoder2", "num_key_value_heads=2 tie_word_embeddings=1 use_bias=1 CLASSIC=1"},
});

class DecoderReader {
 public:
  DecoderReader(std::string_view type, const Config& config)
      : type_(type),
        config_(config),
        hidden_(config.Size({"hidden_size", "n_embd"})),
        layers_(static_cast<std::size_t>(config.Size({"num_hidden_layers", "n_layer"}))),
        classic_(config.Flag("CLASSIC")) {}

  [[nodiscard]] Network Read() const {
    Network network{.type = std::string(type_), .hidden = hidden_};
    if (static_cast<double>(layers_) > kMostLayers) {
      config_.Refuse("num_hidden_layers", "the limit is 1,024 layers");
      return network;
    }
    std::vector<std::tuple<bool, bool, bool>> kinds;
    for (std::size_t layer = 0; layer < layers_; ++layer) {
      const std::tuple kind(Slides(layer), HasExperts(layer), SharesCache(layer));
      network.layers.push_back(static_cast<std::size_t>(std::ranges::find(kinds, kind) - kinds.begin()));
      if (network.layers.back() == kinds.size()) {
        kinds.push_back(kind);
        network.blocks.push_back(BlockOf(layer));
      }
    }
    network.outputs = config_.Size({"vocab_size"});
    network.positions = config_.Count({"max_position_embeddings", "n_positions"});
    network.tied = config_.Flag("tie_word_embeddings");
    network.rotary = type_ != "gpt2";
    network.rms_norm = !classic_;
    network.composed_activation = type_ == "gpt2" && IsOneOf(config_["activation_function"].String(), {"", "gelu_new"});
    network.dropout = config_.AboveZero({"resid_pdrop", "hidden_dropout", "residual_dropout"});
    network.attention_dropout = config_.AboveZero({"attn_pdrop", "attention_dropout"});
    network.embedding_parameters = hidden_ * (network.outputs + (network.rotary ? 0 : network.positions));
    network.final_parameters = hidden_ * (classic_ ? 2 : 1);
    if (const double width = PerLayerInput(); width > 0) {
      const double rows = config_.Size({"vocab_size_per_layer_input"}, 262144) + hidden_;
      network.embedding_parameters += rows * static_cast<double>(layers_) * width + width;
    }
    if (config_.Flag("add_cross_attention")) {
      config_.Refuse("add_cross_attention", "cross-attention is not modelled");
    }
    return network;
  }

 private:
  [[nodiscard]] double PerLayerInput() const { return config_.Count({"hidden_size_per_layer_input"}); }

  [[nodiscard]] bool SharesCache(std::size_t layer) const {
    return static_cast<double>(layers_ - layer) <= config_.Count({"num_kv_shared_layers"});
  }

  [[nodiscard]] bool Slides(std::size_t layer) const {
    if (const Json stated = config_["layer_types"].At(layer); stated.present()) {
      if (!IsOneOf(stated.String(), {"full_attention", "sliding_attention", "chunked_attention"})) {
        config_.Refuse("layer_types", "layers of type " + stated.Text() + " are not modelled");
      }
      return stated.String() != "full_attention";
    }
    if (type_.starts_with("qwen")) {
      return config_.Flag("use_sliding_window") &&
             static_cast<double>(layer) >= config_.Count({"max_window_layers"}, 28);
    }
    const auto period =
        static_cast<std::size_t>(type_ == "llama4_text" ? 4 : config_.Count({"sliding_window_pattern"}));
    return period == 0 || ((layer + 1) % period != 0 && (type_ != "gemma4_text" || layer + 1 < layers_));
  }

  [[nodiscard]] double Experts() const {
    const bool has_none = IsOneOf(type_, {"llama", "mistral", "qwen2", "qwen3"}) ||
                          (type_ == "gemma4_text" && !config_.Flag("enable_moe_block"));
    return has_none ? 0 : config_.Count({"num_experts", "num_local_experts", "n_routed_experts"});
  }

  [[nodiscard]] bool HasExperts(std::size_t layer) const {
    const auto lists = [&](std::string_view key) {
      return std::ranges::any_of(config_[key].Items(),
                                 [&](Json item) { return item.Number() == static_cast<double>(layer); });
    };
    if (Experts() == 0 || config_["moe_layers"].is_array()) {
      return Experts() > 0 && lists("moe_layers");
    }
    const auto step = static_cast<std::size_t>(config_.Size({"decoder_sparse_step", "interleave_moe_layer_step"}, 1));
    return (layer + 1) % step == 0 && !lists("mlp_only_layers") &&
           static_cast<double>(layer) >= config_.Count({"first_k_dense_replace"});
  }

  void AddLatentAttention(Block& block) const {
    using enum Linear::Cut;
    const double rank = config_.Size({"kv_lora_rank"});
    const double query_rank = config_.Count({"q_lora_rank"});
    const double plain = config_.Size({"qk_nope_head_dim"});
    const double rotary = config_.Size({"qk_rope_head_dim"});
    block.kv_heads = block.heads;
    block.head_size = plain + rotary;
    block.value_size = config_.Size({"v_head_dim"});
    block.latent = rank + rotary;
    block.linears = {{hidden_, query_rank + block.latent, kNone, query_rank > 0 ? 2 : 1},
                     {query_rank > 0 ? query_rank : hidden_, block.heads * block.head_size},
                     {rank, block.heads * (plain + block.value_size)},
                     {block.heads * block.value_size, hidden_, kRows}};
    block.vector_parameters += rank + query_rank;
  }

  void AddPlainAttention(Block& block, std::size_t layer) const {
    const bool is_global = type_ == "gemma4_text" && !Slides(layer);
    const bool values_are_keys = is_global && config_.Flag("attention_k_eq_v");
    block.kv_heads = config_.Size({"num_key_value_heads"}, block.heads);
    block.head_size = config_.Size({is_global ? "global_head_dim" : "head_dim"}, std::floor(hidden_ / block.heads));
    if (values_are_keys) {
      block.kv_heads = config_.Size({"num_global_key_value_heads"}, block.kv_heads);
    }
    for (const auto& [index, stated] : config_["per_layer_config"].Members()) {
      if (ParseNumber(index) == static_cast<double>(layer)) {
        const Config own = config_.Inner("per_layer_config", "").Inner(index, "");
        block.head_size = own.Size({"head_dim"}, block.head_size);
        block.kv_heads = own.Size({"num_key_value_heads"}, block.kv_heads);
      }
    }
    block.value_size = block.head_size;
    if (block.head_size < 1 || std::fmod(block.heads, block.kv_heads) != 0) {
      config_.Refuse("num_attention_heads", "the heads must be a multiple of the key-value heads, and fit hidden_size");
    }
    const bool bias = config_.Flag("attention_bias", config_.Flag("use_bias"));
    AddAttention(block, hidden_, bias || config_.Flag("qkv_bias", config_.Flag("QKV_BIAS")), bias);
    const int missing = SharesCache(layer) ? 2 : (values_are_keys ? 1 : 0);
    block.linears[0].outputs -= missing * block.kv_heads * block.head_size;
    block.linears[0].parts -= missing;
    block.head_norms = config_.Flag("HEAD_NORMS");
    block.vector_parameters += block.head_norms ? (SharesCache(layer) ? 1 : 2) * block.head_size : 0;
  }

  void AddExperts(Block& block) const {
    using enum Linear::Cut;
    block.experts = Experts();
    block.active_experts = config_.Size({"num_experts_per_tok", "top_k_experts"});
    block.expert_width = config_.Size({"moe_intermediate_size", "intermediate_size"});
    if (block.active_experts > block.experts) {
      config_.Refuse("num_experts_per_tok", "more experts are used for a token than there are");
    }
    double shared =
        config_.Count({"shared_expert_intermediate_size"}, config_.Count({"n_shared_experts"}) * block.expert_width);
    if (IsOneOf(type_, {"gemma4_text", "llama4_text"})) {
      shared = config_.Size({"intermediate_size"});
    }
    if (shared > 0) {
      AddMlp(block, hidden_, shared, false);
    }
    block.linears.push_back({hidden_, block.experts + (type_ == "qwen2_moe" ? 1 : 0), kNone});
    block.linears.push_back({hidden_, 2 * block.expert_width, kColumns, 2, false, true});
    block.linears.push_back({block.expert_width, hidden_, kRows, 1, false, true});
    if (type_ == "gemma4_text") {
      block.norms += 3;
      block.vector_parameters += hidden_ + block.experts;
    }
  }

  [[nodiscard]] Block BlockOf(std::size_t layer) const {
    Block block{.heads = config_.Size({"num_attention_heads", "n_head"}), .gated = !classic_};
    block.norms = static_cast<int>(config_.Count({"NORMS"}, 2));
    block.window =
        Slides(layer) ? config_.Count({type_ == "llama4_text" ? "attention_chunk_size" : "sliding_window"}) : 0;
    if (IsOneOf(type_, {"deepseek_v2", "deepseek_v3"})) {
      AddLatentAttention(block);
    } else {
      AddPlainAttention(block, layer);
    }
    if (HasExperts(layer)) {
      AddExperts(block);
    } else {
      const double width =
          config_.Size({"intermediate_size", "n_inner"}, type_ == "gpt2" ? std::optional(4 * hidden_) : std::nullopt);
      const double times = SharesCache(layer) && config_.Flag("use_double_wide_mlp") ? 2 : 1;
      AddMlp(block, hidden_, times * config_.Size({"intermediate_size_mlp"}, width),
             config_.Flag("mlp_bias", config_.Flag("use_bias")));
    }
    if (const double width = PerLayerInput(); width > 0) {
      block.linears.push_back({hidden_, width, Linear::Cut::kNone});
      block.linears.push_back({width, hidden_, Linear::Cut::kNone});
      ++block.norms;
    }
    block.vector_parameters += block.norms * hidden_ * (classic_ ? 2 : 1);
    return block;
  }

  std::string_view type_;
  Config config_;
  double hidden_;
  std::size_t layers_;
  bool classic_;  // LayerNorm and an MLP of two matrices.
};

}  // namespace

std::optional<Network> ReadDecoder(std::string_view type, const Config& config) {
  const auto* family = std::ranges::find(kFamilies, type, &Family::type);
  if (family == kFamilies.end()) {
    return std::nullopt;
  }
  return DecoderReader(type, config.With(family->defaults)).Read();
}

}  // namespace unidle::hub
