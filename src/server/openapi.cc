#include "server/openapi.h"

#include "report/json_values.h"

namespace unidle::server {
namespace {

using json::Out;

void Describe(const std::vector<BodyKey>& keys, Out& schema) {
  const Out scalar = Out::array({"string", "number", "boolean"});
  for (const BodyKey& key : keys) {
    Out& property = schema["properties"][key.name] = {{"description", key.description}, {"type", scalar}};
    if (key.type == BodyKey::Type::kSwitch) {
      property["type"] = "boolean";
    } else if (key.type == BodyKey::Type::kList) {
      property["type"].push_back("array");
      property["items"]["type"] = scalar;
    }
  }
}

}  // namespace

std::string OpenApi(const std::vector<BodyKey>& simulate, const std::vector<BodyKey>& plan) {
  Out out = Out::parse(kOpenApiText);
  out["info"]["version"] = kVersion;
  Describe(simulate, out["components"]["schemas"]["SimulateRequest"]);
  Describe(plan, out["components"]["schemas"]["PlanRequest"]);
  return json::Dump(out);
}

}  // namespace unidle::server
