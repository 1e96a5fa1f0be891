#pragma once

#include <vector>

#include "model/history.h"
#include "replay/scenario.h"

namespace unidle::replay {

// The recorded nodes, as the scenario adds to, takes from and divides them, in order of name.
Result<History> ChooseNodes(const History& recorded, const Scenario& scenario, Notes& notes);
// The frame with other nodes.
History WithNodes(const History& frame, std::vector<Node> nodes);

}  // namespace unidle::replay
