#pragma once

#include <functional>
#include <string>

#include "predict/machine.h"
#include "predict/request.h"

namespace unidle::predict {

// Calls `visit` with each layout worth trying. Micro-batches rise, until `visit` returns false for one.
// Returns why the given parts allow no layout on this machine, or nothing.
std::string ForEachLayout(const Training& training, const Machine& machine,
                          const std::function<bool(const Layout&)>& visit);

}  // namespace unidle::predict
