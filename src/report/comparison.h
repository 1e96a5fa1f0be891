#pragma once

#include <optional>
#include <string>
#include <vector>

#include "advice/simulation.h"

// What the terminal and the page say about a simulation.
namespace unidle::comparison {

// One figure of every scenario.
struct Row {
  std::string label;
  std::vector<std::pair<std::optional<double>, std::string>> cells;
};

struct Block {
  std::string title;
  std::vector<Row> rows;
};

std::string Scope(const Simulation& simulation);
std::string Headline(const Simulation& simulation);
// A figure that is nil in every scenario is left out.
std::vector<Block> Blocks(const Simulation& simulation);
std::string FidelityText(const replay::Fidelity& fidelity);
// What each scenario changes, the jobs that it could not run, and the size of its pools.
std::vector<std::string> Remarks(const Simulation& simulation);
std::string Length(double seconds);

}  // namespace unidle::comparison
