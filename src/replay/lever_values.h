#pragma once

#include <string>
#include <utility>
#include <vector>

#include "base/text.h"
#include "base/yaml.h"
#include "replay/scenario.h"

// Reads the values of levers, as flags and scenario files give them. An error says what to write instead.
namespace unidle::replay::values {

Result<double> Number(std::string_view text, double least, double most);
Result<int> Whole(std::string_view text, int least, int most);
Result<bool> Switch(std::string_view text);
Result<double> Share(std::string_view text);  // "30%" or "0.3".
Result<Duration> Length(std::string_view text, Duration least = {});
Result<double> Gigabytes(std::string_view text);
Result<double> GigabytesPerSecond(std::string_view text);
// The index of the choice.
Result<std::size_t> Choice(std::string_view text, Words choices);
Result<placement::Policy> PlacementPolicy(std::string_view text);
Result<std::vector<NewNodes>> Nodes(std::string_view text);
// From "a=1,b=2".
Result<std::vector<std::pair<std::string, int>>> NamedNumbers(std::string_view text, int least, int most);
// From a map, or from "name=a,quota=8,members=x+y".
Result<QueueRule> Queue(const YamlNode& value);

// A map or list as a flag would give it.
std::string AsText(const YamlNode& value);

}  // namespace unidle::replay::values
