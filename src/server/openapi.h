#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace unidle::server {

extern const std::string_view kOpenApiText;  // web/openapi.json
extern const std::string_view kVersion;

// A key of a request's body, which stands for a flag.
struct BodyKey {
  enum class Type : std::uint8_t { kSwitch, kValue, kList };

  std::string name;
  Type type = Type::kValue;
  std::string description;
};

std::string OpenApi(const std::vector<BodyKey>& simulate, const std::vector<BodyKey>& plan);

}  // namespace unidle::server
