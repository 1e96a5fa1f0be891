#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/json.h"
#include "base/time_reader.h"
#include "report/plan_report.h"
#include "server/access.h"
#include "server/analyst.h"
#include "server/answers.h"
#include "server/board.h"
#include "server/openapi.h"

namespace unidle::server {

// The members of a request's body.
using Body = std::vector<std::pair<std::string_view, Json>>;

struct ApiOptions {
  std::string store_path;
  PriceList prices;
  StatedCapacity capacity;
  TimeReader times;
  // A body's keys are flags, which the command line alone knows how to read.
  std::vector<BodyKey> simulate_keys;
  std::function<Status(const Body&, SimulationOptions&)> read_scenarios;
  std::vector<BodyKey> plan_keys;
  std::function<Result<PlanView>(const Body&)> make_plan;
};

// The routes. docs/serve.md and web/openapi.json describe them.
class Api {
 public:
  Api(ApiOptions options, Access access, const Board& board);

  // This must outlive the server that is given the result.
  HttpService Service();
  // Begins on the ledger that is asked for most.
  void WarmUp();

 private:
  enum class View : std::uint8_t { kLedger, kFindings, kJobs };

  [[nodiscard]] std::optional<HttpPage> Refuse(const IncomingRequest& request) const;
  void Answer(const IncomingRequest& request, HttpService::Respond respond);
  Result<Question> AskAudit(View view, std::string_view query_text, const Grant& grant);
  Result<Question> AskSimulation(const IncomingRequest& request, const Grant& grant);
  [[nodiscard]] Result<Question> AskPlan(const IncomingRequest& request) const;

  const ApiOptions options_;
  const Access access_;
  const Board& board_;
  const HttpPage description_;
  Analyst analyst_;
  Answers answers_{{}};  // Last, since its threads use the rest.
};

}  // namespace unidle::server
