#include "clients/model_hub.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "base/escape.h"
#include "base/http.h"
#include "base/input_limits.h"
#include "base/text.h"

namespace unidle {
namespace {

namespace fs = std::filesystem;

constexpr int kMostRedirects = 5;

std::string FirstSet(Words variables, std::string otherwise) {
  for (const std::string_view variable : variables) {
    if (std::string value = Environment(std::string(variable)); !value.empty()) {
      return value;
    }
  }
  return otherwise;
}

fs::path HubHome() {
  return FirstSet({"HF_HOME"}, FirstSet({"XDG_CACHE_HOME"}, Environment("HOME") + "/.cache") + "/huggingface");
}

bool IsHubWord(std::string_view word) {
  return !word.empty() && word[0] != '.' && word[0] != '-' && std::ranges::all_of(word, [](char c) {
    return IsLetter(c) || IsDigit(c) || c == '-' || c == '_' || c == '.';
  });
}

// A slip in a path must not be sent anywhere.
bool IsHubName(std::string_view name) {
  const std::vector<std::string_view> parts = Split(name, '/');
  std::error_code ignored;
  return parts.size() <= 2 && std::ranges::all_of(parts, IsHubWord) && !ContainsAny(name, {".json", ".py", ".yaml"}) &&
         !fs::exists(parts[0], ignored);
}

fs::path Cached(std::string_view name, std::string_view revision) {
  const auto [owner, model] = Cut(name, '/');
  const fs::path folder = fs::path(FirstSet({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, HubHome() / "hub")) /
                          fmt::format("models--{}{}{}", owner, model.empty() ? "" : "--", model);
  const std::string commit = ReadWholeFile(folder / "refs" / revision, limits::kMib).value_or(std::string(revision));
  return folder / "snapshots" / Trim(commit) / "config.json";
}

Result<Input> Download(std::string_view name, std::string_view revision) {
  std::string endpoint = FirstSet({"HF_ENDPOINT"}, "https://huggingface.co");
  endpoint.erase(endpoint.find_last_not_of('/') + 1);
  const std::string saved = ReadWholeFile(FirstSet({"HF_TOKEN_PATH"}, HubHome() / "token"), limits::kMib).value_or("");
  const std::string token(Trim(FirstSet({"HF_TOKEN"}, saved)));
  std::string url = fmt::format("{}/{}/resolve/{}/config.json", endpoint, name, revision);
  for (int redirects = 0; redirects <= kMostRedirects; ++redirects) {
    HttpClient client(
        {.bearer_token = url.starts_with(endpoint + "/") ? token : "", .timeout = std::chrono::seconds{30}});
    HttpReply reply = UNIDLE_TRY(client.Get(url));
    if (reply.status == 200) {
      return Input::FromBytes(std::move(reply.body), std::string(name));
    }
    if (reply.status == 401 || reply.status == 403 || reply.status == 404) {
      return InputError(
          fmt::format("{} is no file or folder here, and {} answered {}. For a gated or private model, set HF_TOKEN",
                      Quoted(name), DisplayUrl(endpoint), reply.status));
    }
    if (reply.location.empty()) {
      return ExternalError(fmt::format("{} answered {}", DisplayUrl(url), reply.status));
    }
    url = reply.location;
  }
  return ExternalError(DisplayUrl(endpoint) + " keeps redirecting");
}

}  // namespace

Result<Input> OpenModelConfig(const std::string& source) {
  std::error_code ignored;
  if (fs::is_directory(source, ignored)) {
    const bool is_adapter = !fs::exists(fs::path(source) / "config.json", ignored) &&
                            fs::exists(fs::path(source) / "adapter_config.json", ignored);
    return Input::Open(fs::path(source) / (is_adapter ? "adapter_config.json" : "config.json"));
  }
  const auto [name, given_revision] = Cut(source, '@');
  const std::string_view revision = given_revision.empty() ? "main" : given_revision;
  if (fs::exists(source, ignored) || !IsHubName(name) || !IsHubWord(revision)) {
    return Input::Open(source);
  }
  if (const fs::path cached = Cached(name, revision); fs::exists(cached, ignored)) {
    return Input::Open(cached);
  }
  if (IsOneOf(Lower(Environment("HF_HUB_OFFLINE")), {"1", "true", "yes", "on"})) {
    return InputError(Quoted(source) +
                      " is no file or folder here and is not in the hub's cache, and HF_HUB_OFFLINE is set");
  }
  return Download(name, revision);
}

}  // namespace unidle
