#include "server/api.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/escape.h"
#include "base/moment.h"
#include "base/service.h"
#include "report/html_report.h"
#include "report/job_list.h"
#include "report/json_report.h"
#include "report/simulation_report.h"
#include "server/dashboard.h"
#include "server/pages.h"
#include "server/query.h"

namespace unidle::server {
namespace {

constexpr HttpLimits kLimits{.header_bytes = std::size_t{16} << 10U,
                             .body_bytes = std::size_t{1} << 20U,
                             .connections = 512,
                             .request_time = std::chrono::seconds{10},
                             .answer_time = std::chrono::seconds{60},
                             .keep_alive = true};
constexpr std::int64_t kMostRunsToReplayUnasked = 20'000;
constexpr std::size_t kMostScenarios = 8;

constexpr std::string_view kPrefix = "/api/v1/";
constexpr auto kMethods = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"ledger", "GET"},
    {"findings", "GET"},
    {"jobs", "GET"},
    {"status", "GET"},
    {"openapi.json", "GET"},
    {"simulate", "POST"},
    {"plan", "POST"},
});

// Where an access rule is at fault. It stands for 403.
std::unexpected<Error> Forbidden(std::string message) {
  return std::unexpected(Error{ErrorKind::kGate, std::move(message)});
}

std::string_view RouteOf(const IncomingRequest& request) {
  return request.path.starts_with(kPrefix) ? std::string_view(request.path).substr(kPrefix.size()) : "";
}

struct Period {
  Maybe<Time> from;
  Maybe<Time> to;
  Time minute;  // That an age counts back from, if there is one.
};

Result<Period> PeriodOf(const std::string& from, const std::string& to, const TimeReader& times) {
  const Time minute = std::chrono::floor<std::chrono::minutes>(Now());
  Period period;
  period.from = UNIDLE_TRY(ParseMoment("from", from, times, minute));
  period.to = UNIDLE_TRY(ParseMoment("to", to, times, minute));
  if (period.from && period.to && period.from >= period.to) {
    return InputError("from must be before to");
  }
  const auto is_age = [&](const std::string& text) { return !text.empty() && !TimeReader(times).Parse(text); };
  period.minute = is_age(from) || is_age(to) ? minute : Time();
  return period;
}

Result<std::vector<std::string>> AccountsOf(const Query& query, const Grant& grant) {
  std::vector<std::string> accounts = query.All("account");
  if (grant.is_limited() && !std::ranges::includes(grant.accounts, accounts)) {
    return Forbidden("this token may see only " + Join(grant.accounts, ", "));
  }
  return accounts.empty() ? grant.accounts : accounts;
}

Result<Body> ParseBody(const std::string& text, JsonParser& parser) {
  const Result<Json> body = parser.Parse(Trim(text).empty() ? "{}" : text);
  if (!body || !body->is_object()) {
    return InputError("the body must be a JSON object" + (body ? "" : ": " + body.error().message));
  }
  return body->Members();
}

// Removes the member.
std::string TakeText(Body& body, std::string_view key) {
  std::string text;
  std::erase_if(body, [&](const auto& member) {
    if (member.first == key && member.second.present()) {
      text = member.second.is_object() || member.second.is_array() ? member.second.Source() : member.second.Text();
    }
    return member.first == key;
  });
  return text;
}

HttpPage OfRevision(HttpPage page, std::int64_t revision) {
  page.headers.emplace_back("Unidle-Revision", std::to_string(revision));
  return page;
}

template <typename Report>
HttpPage ReportPage(const Report& report, bool is_html) {
  return DataPage(is_html ? HtmlReport(report) : JsonReport(report), is_html);
}

}  // namespace

Api::Api(ApiOptions options, Access access, const Board& board)
    : options_(std::move(options)),
      access_(std::move(access)),
      board_(board),
      description_(DataPage(OpenApi(options_.simulate_keys, options_.plan_keys))),
      analyst_(options_.store_path) {}

HttpService Api::Service() {
  return {.limits = kLimits,
          .refuse = [this](const IncomingRequest& request) { return Refuse(request); },
          .answer = [this](const IncomingRequest& request,
                           HttpService::Respond respond) { Answer(request, std::move(respond)); },
          .fault = [](int status, std::string_view cause) { return ErrorPage(status, cause); }};
}

void Api::WarmUp() {
  for (const char* query : {"", "format=html"}) {
    if (Result<Question> question = AskAudit(View::kLedger, query, {})) {
      answers_.Ask(std::move(*question), [](const HttpPage& /*page*/) {});
    }
  }
}

std::optional<HttpPage> Api::Refuse(const IncomingRequest& request) const {
  if (const std::optional<std::string> cause = access_.ForeignCause(request)) {
    return ErrorPage(403, *cause);
  }
  const bool is_api = request.path.starts_with("/api/");
  if (is_api && access_.GrantOf(request) == nullptr) {
    return ErrorPage(401, "send a token that this server knows, as 'Authorization: Bearer TOKEN'");
  }
  const auto* route =
      std::ranges::find(kMethods, RouteOf(request), &std::pair<std::string_view, std::string_view>::first);
  if (is_api && route == kMethods.end()) {
    return ErrorPage(404, "there is no such route; see /api/v1/openapi.json");
  }
  if (const std::string method(is_api ? route->second : "GET"); request.method != method) {
    HttpPage page = ErrorPage(405, "this takes " + method);
    page.headers.emplace_back("Allow", method == "GET" ? "GET, HEAD" : method);
    return page;
  }
  return std::nullopt;
}

void Api::Answer(const IncomingRequest& request, HttpService::Respond respond) {
  const std::string_view route = RouteOf(request);
  const Grant* grant = access_.GrantOf(request);
  if (route.empty() || grant == nullptr) {
    std::optional<HttpPage> file = request.path == "/healthz" ? HttpPage{.body = "ok\n"} : DashboardFile(request.path);
    respond(file ? std::move(*file) : ErrorPage(404, "there is no such page"));
    return;
  }
  if (route == "status" || route == "openapi.json") {
    respond(route == "status" ? DataPage(board_.StatusJson(*grant)) : description_);
    return;
  }
  const View view = route == "jobs" ? View::kJobs : (route == "findings" ? View::kFindings : View::kLedger);
  Result<Question> question = request.method == "GET"
                                  ? AskAudit(view, request.query, *grant)
                                  : (route == "plan" ? AskPlan(request) : AskSimulation(request, *grant));
  if (question) {
    answers_.Ask(std::move(*question), std::move(respond));
  } else {
    respond(ErrorPage(question.error(), question.error().kind == ErrorKind::kGate ? 403 : 400));
  }
}

Result<Question> Api::AskAudit(View view, std::string_view query_text, const Grant& grant) {
  const Words ledger = {"from", "to", "account", "user", "job", "replay", "format"};
  const Words findings = {"from", "to", "account", "user", "job", "replay"};
  const Words jobs = {"from", "to", "account", "user", "job", "sort", "limit", "offset"};
  const Query query =
      UNIDLE_TRY(Query::Parse(query_text, std::array{ledger, findings, jobs}[static_cast<std::size_t>(view)]));
  const Period period = UNIDLE_TRY(PeriodOf(query.Text("from"), query.Text("to"), options_.times));
  const bool is_html = UNIDLE_TRY(query.Choice("format", {"json", "html"})) == 1;
  const std::size_t replay = UNIDLE_TRY(query.Choice("replay", {"auto", "true", "false"}));
  JobListOptions list;
  list.order = static_cast<JobListOptions::Order>(UNIDLE_TRY(query.Choice("sort", {"allocated", "idle", "start"})));
  list.limit = UNIDLE_TRY(query.Count("limit", 100, 1000));
  list.offset = UNIDLE_TRY(query.Count("offset", 0, 1'000'000'000));

  const store::Contents contents = board_.contents();
  const bool is_small = contents.runs <= kMostRunsToReplayUnasked;
  AuditOptions audit{.from = period.from,
                     .to = period.to,
                     .prices = options_.prices,
                     .capacity = options_.capacity,
                     .user = query.Text("user"),
                     .job = query.Text("job"),
                     .replay = view != View::kJobs && (replay == 0 ? is_small : replay == 1)};
  audit.accounts = UNIDLE_TRY(AccountsOf(query, grant));
  const bool is_limited = grant.is_limited();
  std::string key = std::to_string(static_cast<int>(view)) + query.Key();
  for (const std::string& account : grant.accounts) {
    key += " " + ForUrl(account);
  }
  // Only the whole cluster is replayed.
  const bool is_long = audit.replay && !is_small && audit.accounts.empty() && audit.user.empty() && audit.job.empty();
  const auto work = [=, this, revision = contents.revision] {
    const Result<Revised<Audit>> made = analyst_.AuditOf(audit, is_limited, revision);
    if (!made) {
      return ErrorPage(made.error(), 404);
    }
    const Audit& result = *made->result;
    return OfRevision(view == View::kLedger
                          ? ReportPage(result, is_html)
                          : DataPage(view == View::kJobs ? JobListJson(result, list) : FindingsJson(result)),
                      made->revision);
  };
  return Question{is_long ? Lane::kReplay : Lane::kLedger, std::move(key), {contents.revision, period.minute}, work};
}

Result<Question> Api::AskSimulation(const IncomingRequest& request, const Grant& grant) {
  if (grant.is_limited()) {
    return Forbidden("a simulation is of everyone's jobs, which this token may not see");
  }
  const Query query = UNIDLE_TRY(Query::Parse(request.query, {"format"}));
  const bool is_html = UNIDLE_TRY(query.Choice("format", {"json", "html"})) == 1;
  JsonParser parser;
  Body body = UNIDLE_TRY(ParseBody(request.body, parser));
  const std::string from = TakeText(body, "from");
  const Period period = UNIDLE_TRY(PeriodOf(from, TakeText(body, "to"), options_.times));
  SimulationOptions simulation{
      .from = period.from, .to = period.to, .prices = options_.prices, .capacity = options_.capacity};
  UNIDLE_TRY(options_.read_scenarios(body, simulation));
  if (simulation.scenarios.size() > kMostScenarios) {
    return InputError("a request may have at most 8 scenarios");
  }
  const auto work = [this, simulation, is_html] {
    const Result<Revised<Simulation>> made = analyst_.SimulationOf(simulation);
    return made ? OfRevision(ReportPage(*made->result, is_html), made->revision) : ErrorPage(made.error());
  };
  return Question{
      Lane::kReplay, "simulate " + query.Key() + " " + request.body, {board_.contents().revision, period.minute}, work};
}

Result<Question> Api::AskPlan(const IncomingRequest& request) const {
  const Query query = UNIDLE_TRY(Query::Parse(request.query, {"format"}));
  const bool is_html = UNIDLE_TRY(query.Choice("format", {"json", "html"})) == 1;
  const auto work = [this, text = request.body, is_html] {
    JsonParser parser;
    const Result<Body> body = ParseBody(text, parser);
    const Result<PlanView> view = body ? options_.make_plan(*body) : std::unexpected(body.error());
    return view ? ReportPage(*view, is_html) : ErrorPage(400, view.error().message);
  };
  return Question{Lane::kPlan, "plan " + query.Key() + " " + request.body, {}, work};
}

}  // namespace unidle::server
