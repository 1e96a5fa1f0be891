#pragma once

#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/file.h"
#include "base/sqlite.h"
#include "controller/reclaim/decide.h"
#include "model/reclaim.h"

namespace unidle::reclaim {

// Every step that reclaim has taken or was about to take, in order.
class Journal {
 public:
  // Fails while another process has it open in this way.
  static Result<Journal> OpenToAct(const std::string& path);
  static Result<Journal> OpenToRead(const std::string& path);

  // It is on the disk when this returns.
  Status Add(const Entry& entry);
  // By the job's instance.
  [[nodiscard]] Result<std::map<std::string, Case>> OpenCases() const;
  [[nodiscard]] Result<std::vector<Entry>> Entries() const { return Select(""); }
  [[nodiscard]] Result<Winnings> Won() const;

 private:
  Journal(std::string path, File lock, Database database)
      : path_(std::move(path)), lock_(std::move(lock)), database_(std::move(database)) {}
  [[nodiscard]] Result<std::vector<Entry>> Select(const std::string& condition) const;

  std::string path_;
  File lock_;
  Database database_;
};

}  // namespace unidle::reclaim
