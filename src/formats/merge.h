#pragma once

#include <vector>

#include "model/cluster.h"
#include "model/names.h"
#include "model/notes.h"
#include "model/run.h"

// Makes one record of several that describe the same thing. The result does not depend on their order.
namespace unidle {

// Of two records with one id.
bool SameRun(const Run& a, const Run& b);
// Gives `kept` what only the other record of the run says.
void Complete(Run& kept, const Run& other);

// Also joins the rows that a table has for each GPU or node of a run, and counts the tasks of waiting arrays.
void MergeRuns(std::vector<Run>& runs, Names& names, Notes& notes);
// Returns them sorted by name.
std::vector<Node> MergeNodes(std::vector<Node> nodes, const Names& names);

}  // namespace unidle
