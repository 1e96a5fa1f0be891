#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/progress.h"
#include "formats/assemble.h"
#include "ledger/ledger.h"
#include "model/finding.h"
#include "replay/verdict.h"

namespace unidle {

struct AuditOptions {
  Maybe<Time> from;
  Maybe<Time> to;
  PriceList prices;
  StatedCapacity capacity;
  std::string user;
  std::string job;
  std::vector<std::string> accounts;
  bool anonymize = false;
  bool replay = true;
};

struct Audited {
  History history;
  Ledger ledger;
};

// What replay found, beside each finding's own gain.
struct Replays {
  std::optional<replay::Fidelity> fidelity;
  std::vector<replay::NamedUnrun> unrun;
  std::vector<std::string> fixes;  // The findings whose fixes helped, which are those tried together.
  std::optional<Gain> together;
};

struct Audit {
  std::optional<Audited> period;    // In GPU-hours.
  std::optional<Audited> snapshot;  // In GPUs.
  std::vector<Finding> findings;    // Of the period where there is one, largest first.
  std::optional<Replays> replay;
  Notes notes;
  std::vector<Source> sources;
  std::string currency;
  std::string user;  // The selection, as it may be shown.
  std::string job;
  std::vector<std::string> accounts;
  bool synthetic = false;

  // The period, or else the snapshot.
  [[nodiscard]] const Audited& main() const { return period ? *period : snapshot.value(); }
  [[nodiscard]] bool is_selection() const { return !user.empty() || !job.empty() || !accounts.empty(); }
};

// Accounts for everything that was read.
Result<Audit> RunAudit(Records records, const AuditOptions& options, Progress& progress);

}  // namespace unidle
