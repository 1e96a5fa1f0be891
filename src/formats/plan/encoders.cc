#include <algorithm>
#include <cmath>

#include "formats/plan/config.h"

namespace unidle::hub {
namespace {

Network Stack(std::string_view type, const Config& config, bool qkv_bias) {
  Network network{.type = std::string(type), .hidden = config.Size({"hidden_size"}), .causal = false};
  Block block{.heads = config.Size({"num_attention_heads"})};
  block.kv_heads = block.heads;
  block.head_size = block.value_size = std::floor(network.hidden / block.heads);
  const double layers = config.Size({"num_hidden_layers"});
  if (block.head_size < 1 || layers > 1024) {
    config.Refuse("num_attention_heads", "the heads must fit hidden_size, in at most 1,024 layers");
    return network;
  }
  AddAttention(block, network.hidden, qkv_bias, true);
  AddMlp(block, network.hidden, config.Size({"intermediate_size"}), true);
  block.vector_parameters = 4 * network.hidden;
  network.blocks = {block};
  network.layers.assign(static_cast<std::size_t>(layers), 0);
  network.dropout = config.AboveZero({"hidden_dropout_prob"});
  network.attention_dropout = config.AboveZero({"attention_probs_dropout_prob"});
  return network;
}

void AddClassifier(const Config& config, Network& network) {
  const auto named = static_cast<double>(config["id2label"].Members().size());
  network.outputs = named > 0 ? named : config.Size({"num_labels"}, 2);
  network.final_parameters += network.outputs;
}

Network Bert(std::string_view type, const Config& config, std::string_view head) {
  Network network = Stack(type, config, true);
  const double hidden = network.hidden;
  const double dense = hidden * hidden + hidden;
  const double vocabulary = config.Size({"vocab_size"});
  network.positions = config.Size({"max_position_embeddings"}, 512);
  network.embedding_parameters = hidden * (vocabulary + network.positions + config.Count({"type_vocab_size"}, 2) + 2);
  network.causal = config.Flag("is_decoder");
  if (ContainsAny(head, {"MaskedLM", "CausalLM", "LMHead", "PreTraining"})) {
    network.outputs = vocabulary;
    network.tied = config.Flag("tie_word_embeddings", true);
    network.final_parameters = dense + 2 * hidden + vocabulary;
    network.final_parameters += head.contains("PreTraining") ? dense + 2 * hidden + 2 : 0;
  } else if (ContainsAny(head, {"Token", "QuestionAnswering"})) {
    AddClassifier(config, network);
  } else {
    network.output_for_each_token = false;
    network.final_parameters = dense;
    if (head.contains("For")) {
      AddClassifier(config, network);
    }
  }
  return network;
}

Network Vit(const Config& config, std::string_view head) {
  Network network = Stack("vit", config, config.Flag("qkv_bias", true));
  const double hidden = network.hidden;
  const double patch = config.Size({"patch_size"}, 16);
  network.fixed_sequence = std::pow(std::floor(config.Size({"image_size"}, 224) / patch), 2) + 1;
  network.embedding_parameters =
      hidden * (config.Size({"num_channels"}, 3) * patch * patch + 2 + network.fixed_sequence);
  network.output_for_each_token = false;
  network.final_parameters = 2 * hidden;
  if (head.contains("Classification")) {
    AddClassifier(config, network);
  } else {
    network.final_parameters += hidden * hidden + hidden;
  }
  return network;
}

}  // namespace

std::optional<Network> ReadEncoder(std::string_view type, const Config& config, std::string_view head) {
  if (IsOneOf(type, {"bert", "roberta", "xlm-roberta"})) {
    return Bert(type, config.With("hidden_dropout_prob=0.1 attention_probs_dropout_prob=0.1"), head);
  }
  return type == "vit" ? std::optional(Vit(config, head)) : std::nullopt;
}

}  // namespace unidle::hub
