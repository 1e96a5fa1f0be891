#pragma once

#include "base/error.h"
#include "clients/nvml_api.h"

namespace unidle::nvml {

// Null where the driver's library lacks one.
struct Functions {
#define UNIDLE_DECLARE(name, parameters) Code(*name) parameters = nullptr;  // NOLINT(bugprone-macro-parentheses)
  UNIDLE_NVML_FUNCTIONS(UNIDLE_DECLARE)
#undef UNIDLE_DECLARE
};

// Loads and starts the library, which then stays loaded, since it leaves threads behind.
Result<Functions> Start();

template <typename Function, typename... Arguments>
Code Call(Function* function, Arguments... arguments) {
  return function == nullptr ? kNoSuchFunction : function(arguments...);
}

template <typename Function, typename... Arguments>
bool Try(Function* function, Arguments... arguments) {
  return Call(function, arguments...) == kSuccess;
}

}  // namespace unidle::nvml
