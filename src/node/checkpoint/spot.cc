#include "node/checkpoint/spot.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/http_probe.h"
#include "base/json.h"
#include "base/text.h"

namespace unidle::checkpoint {
namespace {

constexpr Duration kAnswerTime = std::chrono::seconds{3};
constexpr const char* kAzureHeader = "Metadata: true";

std::unexpected<Error> Unexpected(const std::string& url, const HttpReply& reply) {
  return ExternalError(fmt::format("{} answered {}", DisplayUrl(url), reply.status));
}

Result<std::string> Fetch(const char* method, const std::string& url, const std::string& header) {
  const HttpReply reply = UNIDLE_TRY(Probe(method, url, {header}, kAnswerTime));
  return reply.status == 200 ? Result<std::string>(Trim(reply.body)) : Unexpected(url, reply);
}

}  // namespace

Result<bool> SpotWatch::IsEnding() {
  if (service_.cloud == Cloud::kAws) {
    return AskAws();
  }
  return service_.cloud == Cloud::kGcp ? AskGcp() : AskAzure();
}

Result<bool> SpotWatch::AskAws() {
  const std::string url = service_.address + "/latest/meta-data/spot/instance-action";
  const auto ask = [&] {
    return Probe(
        "GET", url,
        aws_token_.empty() ? std::vector<std::string>() : std::vector{"X-aws-ec2-metadata-token: " + aws_token_},
        kAnswerTime);
  };
  HttpReply reply = UNIDLE_TRY(ask());
  // The instance demands a token, or ours has run out.
  if (reply.status == 401) {
    aws_token_ =
        UNIDLE_TRY(Fetch("PUT", service_.address + "/latest/api/token", "X-aws-ec2-metadata-token-ttl-seconds: 21600"));
    std::erase_if(aws_token_, [](char c) { return c <= ' '; });
    reply = UNIDLE_TRY(ask());
  }
  JsonParser parser;
  if (const Result<Json> notice = parser.Parse(reply.body);
      reply.status == 200 && notice && (*notice)["action"].present()) {
    return true;
  }
  return reply.status == 404 ? Result<bool>(false) : Unexpected(url, reply);
}

Result<bool> SpotWatch::AskGcp() {
  const Result<std::string> answer =
      Fetch("GET", service_.address + "/computeMetadata/v1/instance/preempted", "Metadata-Flavor: Google");
  return answer ? Result<bool>(*answer == "TRUE") : std::unexpected(answer.error());
}

Result<bool> SpotWatch::AskAzure() {
  if (azure_name_.empty()) {
    azure_name_ = UNIDLE_TRY(Fetch(
        "GET", service_.address + "/metadata/instance/compute/name?api-version=2021-02-01&format=text", kAzureHeader));
  }
  const std::string text =
      UNIDLE_TRY(Fetch("GET", service_.address + "/metadata/scheduledevents?api-version=2020-07-01", kAzureHeader));
  JsonParser parser;
  const Json schedule = UNIDLE_TRY(parser.Parse(text));
  // It lists the events of neighbouring machines too.
  return std::ranges::any_of(schedule["Events"].Items(), [&](const Json& event) {
    return IsOneOf(event["EventType"].String(), {"Preempt", "Terminate"}) &&
           std::ranges::any_of(event["Resources"].Items(),
                               [&](const Json& name) { return EqualsIgnoringCase(name.String(), azure_name_); });
  });
}

}  // namespace unidle::checkpoint
