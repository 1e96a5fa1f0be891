#pragma once

#include <string>

#include "base/error.h"
#include "model/checkpointing.h"

namespace unidle::checkpoint {

// Asks a cloud's metadata service whether this machine is about to be taken away.
class SpotWatch {
 public:
  explicit SpotWatch(SpotNotice service) : service_(std::move(service)) {}

  Result<bool> IsEnding();

 private:
  Result<bool> AskAws();
  Result<bool> AskGcp();
  Result<bool> AskAzure();

  SpotNotice service_;
  std::string aws_token_;
  std::string azure_name_;
};

}  // namespace unidle::checkpoint
