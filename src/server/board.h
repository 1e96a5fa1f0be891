#pragma once

#include <map>
#include <mutex>
#include <string>

#include "server/access.h"
#include "store/store.h"

namespace unidle::server {

// What the store holds and how its collectors fare, for any thread to read or update.
class Board {
 public:
  void Show(const store::Contents& contents);
  [[nodiscard]] store::Contents contents() const;

  void AddCollector(const std::string& name);
  // Logs a failure that is new, and a recovery.
  void Report(const std::string& name, const Status& outcome);

  [[nodiscard]] std::string StatusJson(const Grant& grant) const;

 private:
  struct Health {
    Maybe<Time> last_success;
    std::string error;
  };

  mutable std::mutex mutex_;
  store::Contents contents_;
  std::map<std::string, Health> collectors_;
};

}  // namespace unidle::server
