#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/json.h"
#include "base/text.h"
#include "model/network.h"

// What the readers of Hugging Face's config.json share.
namespace unidle::hub {

// One object of a config. A value that cannot be used reads as 1, and the first such fault is kept.
class Config {
 public:
  struct Fault {
    std::string key;
    std::string cause;
  };

  // `defaults` is "key=value key=value": what Transformers takes for the keys that a file leaves out.
  Config(Json object, std::string_view defaults, std::optional<Fault>& fault)
      : object_(object), defaults_(defaults), fault_(&fault) {}

  [[nodiscard]] Config With(std::string_view defaults) const { return {object_, defaults, *fault_}; }
  [[nodiscard]] Config Inner(std::string_view key, std::string_view defaults) const {
    return {object_[key], defaults, *fault_};
  }
  Json operator[](std::string_view key) const { return object_[key]; }

  // A whole number under the first of the keys that is there. Size is at least 1; Count may be 0, as a null is.
  [[nodiscard]] double Size(Words keys, std::optional<double> otherwise = std::nullopt) const;
  [[nodiscard]] double Count(Words keys, double otherwise = 0) const;
  [[nodiscard]] bool Flag(std::string_view key, bool otherwise = false) const;
  [[nodiscard]] bool AboveZero(Words keys) const;
  void Refuse(std::string_view key, std::string cause) const;

 private:
  [[nodiscard]] std::optional<double> Whole(Words keys, double least) const;
  [[nodiscard]] std::optional<double> Default(std::string_view key) const;

  Json object_;
  std::string_view defaults_;
  std::optional<Fault>* fault_;
};

// These give nothing for a type that they do not know. `head` is the config's first architecture.
std::optional<Network> ReadDecoder(std::string_view type, const Config& config);
std::optional<Network> ReadEncoder(std::string_view type, const Config& config, std::string_view head);
std::optional<Network> ReadMultimodal(std::string_view type, const Config& config);

// Q, K, V and the output projection, for a block whose heads are set.
void AddAttention(Block& block, double hidden, bool bias, bool output_bias);
void AddMlp(Block& block, double hidden, double width, bool bias);

}  // namespace unidle::hub
