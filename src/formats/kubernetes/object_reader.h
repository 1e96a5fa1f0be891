#pragma once

#include <optional>

#include "base/json.h"
#include "formats/records.h"

namespace unidle::kubernetes {

// Reads a Node, a Pod or a list of them, as kubectl or the API server gives it; nothing if it is no Kubernetes object.
std::optional<Parsed<void>> TryObject(Json object, Records& records);

// Reads kubectl's YAML one object at a time if `head` shows it to be that; otherwise returns nothing.
std::optional<Status> TryYaml(const std::vector<std::string>& head, Input& input, Records& records);

}  // namespace unidle::kubernetes
