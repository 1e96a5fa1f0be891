#pragma once

#include <optional>
#include <string>

#include "base/time.h"
#include "node/stage/shipment.h"

namespace unidle::node::stage {

// Below REMOTE: a file that the job did not finish, and one that a much smaller file replaced.
constexpr const char* kUnfinished = ".unidle-unfinished";
constexpr const char* kPrevious = ".unidle-previous";

struct DrainOptions {
  bool fetch = true;
  bool deletes = false;
  bool clean = false;
  bool reports = true;  // Also when all went well.
  Duration patience{};  // How long to go on trying, without progress, once the job has ended.
  std::size_t threads = 8;
};

// The two ends of a drain. Several processes on a node may share one, as the tasks of a Slurm job do.
class Route {
 public:
  // From "LOCAL:REMOTE". It writes nothing.
  static Result<Route> Parse(const std::string& text);
  // Makes both folders, and refuses them if they turn out to be one.
  Status Open();
  // Notes on LOCAL which REMOTE its files belong to, and refuses if they belong to another. In a turn, before Join.
  [[nodiscard]] Status ClaimLocal() const;

  [[nodiscard]] const Path& local() const { return local_; }
  [[nodiscard]] const Path& remote() const { return remote_; }
  [[nodiscard]] Shipment Outbound() const { return {local_, remote_, Mark()}; }
  [[nodiscard]] Shipment Inbound() const { return {remote_, local_, Mark()}; }
  // Under a mount that has gone away there is a local folder, or none.
  [[nodiscard]] Status CheckRemote() const;

  // Only one process at a time moves files. It has its turn until the descriptor is closed.
  [[nodiscard]] File TakeTurn() const;
  [[nodiscard]] bool IsTurnFree() const;
  // Says that a job is using the route, until Leave or until the last copy of the descriptor is closed.
  [[nodiscard]] File Join() const;
  void Leave(const File& presence) const;
  [[nodiscard]] bool HasOthers(const File& presence) const;

 private:
  Route(Path local, Path remote) : local_(std::move(local)), remote_(std::move(remote)) {}
  [[nodiscard]] std::string Mark() const;
  [[nodiscard]] bool IsOneFolder() const;

  Path local_;
  Path remote_;
  std::int64_t remote_type_ = 0;
};

// Whether one is a copy of the other. Copies keep their original's time.
bool IsCopy(const std::optional<Entry>& one, const Entry& other);

// Copies to LOCAL what REMOTE has and LOCAL lacks, has older, or has cut short; or only compares them. Returns the
// entries of LOCAL that need not be sent.
Result<Listing> FetchBack(const Route& route, bool only_compare, std::size_t threads, std::int64_t& fetched_files);

}  // namespace unidle::node::stage
