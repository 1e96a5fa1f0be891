#pragma once

#include <span>
#include <string_view>

#include "base/yaml.h"
#include "replay/scenario.h"

namespace unidle::replay {

// One thing that a scenario can change. It is a key in a scenario file and, with dashes, a flag.
struct Lever {
  std::string_view key;
  std::string_view value_name;  // Empty for a flag that takes no value.
  std::string_view help;
  std::string_view group;
  Status (*set)(Scenario& scenario, std::string_view text);
  bool describes_site = false;  // As a flag, it applies to the baseline too.
  std::string_view former;      // A key that it was released under, which still works.
};

std::span<const Lever> Levers();
// Ignores case, dashes and underscores.
const Lever* FindLever(std::string_view key);

// An error gives the value and what to write instead, but not the lever's name.
Status Set(const Lever& lever, const YamlNode& value, Scenario& scenario);

}  // namespace unidle::replay
