#pragma once

#include <optional>

#include "ledger/usage.h"
#include "placement/need.h"
#include "replay/scenario.h"

// What happens to a job that is given part of a card. docs/simulate.md states the model.
namespace unidle::replay {

// Shares of a card, over the job's whole run.
struct Footprint {
  double kernel = 0;
  double sm = 0;
};

// Nothing unless most of the run was measured.
std::optional<Footprint> FootprintOf(const Run& run, const RunUsage* usage, Span window);

// Turns a need for one card into a need for the least share that holds the job. False if that is nearly all of it.
// `memory` is the job's peak as a share of the card.
bool Shrink(placement::Need& need, Sharing sharing, Footprint footprint, double memory, int card_slices);

// How many times longer the job takes, beside others with this footprint in all.
double Stretch(Sharing sharing, const placement::Need& need, Footprint own, Footprint others);

}  // namespace unidle::replay
