#include "server/access.h"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <sys/stat.h>

#include <algorithm>
#include <span>
#include <string_view>
#include <utility>

#include "base/escape.h"
#include "base/host_name.h"
#include "base/input.h"
#include "base/service.h"
#include "base/text.h"

namespace unidle::server {
namespace {

constexpr std::size_t kShortestToken = 16;
constexpr std::size_t kLongestToken = 4096;
constexpr std::size_t kMostTokens = 10'000;

std::array<unsigned char, SHA256_DIGEST_LENGTH> Digest(std::string_view token) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(token.data()), token.size(), digest.data());
  return digest;
}

bool IsIp(const std::string& host) {
  in6_addr ip{};
  return host.starts_with('[') && host.ends_with(']')
             ? inet_pton(AF_INET6, host.substr(1, host.size() - 2).c_str(), &ip) == 1
             : inet_pton(AF_INET, host.c_str(), &ip) == 1;
}

struct Authority {
  std::string host;  // In lower case, with no final dot.
  std::string port;  // Empty for the default.

  bool operator==(const Authority&) const = default;
};

std::optional<Authority> ParseAuthority(std::string_view text) {
  const std::size_t colon = text.ends_with(']') ? std::string_view::npos : text.rfind(':');
  Authority authority{.host = Lower(text.substr(0, colon))};
  if (colon != std::string_view::npos) {
    authority.port = text.substr(colon + 1);
    if (!AllDigits(authority.port)) {
      return std::nullopt;
    }
  }
  if (authority.host.ends_with('.')) {
    authority.host.pop_back();
  }
  const auto is_plain = [](char c) { return IsLetter(c) || IsDigit(c) || c == '-' || c == '.' || c == '_'; };
  const bool is_name = !authority.host.empty() && std::ranges::all_of(authority.host, is_plain);
  return is_name || IsIp(authority.host) ? std::optional(std::move(authority)) : std::nullopt;
}

std::optional<Authority> ParseOrigin(std::string_view origin) {
  const auto [scheme, rest] = Cut(origin, ':');
  return IsOneOf(scheme, {"http", "https"}) && rest.starts_with("//") ? ParseAuthority(rest.substr(2)) : std::nullopt;
}

std::vector<std::string> OwnNames() {
  const std::string name = Lower(HostName());
  if (name.empty()) {
    return {"localhost"};
  }
  return {"localhost", name, std::string(Cut(name, '.').first)};
}

// No cause quotes the line, any word of which may be a token.
Status CheckToken(std::string_view token) {
  // Taken as a token, such a word would be granted everything.
  if (ContainsAny(Lower(token), {"accounts=", "namespaces=", "account=", "namespace="})) {
    return InputError("write the token, then a space, then accounts=NAME,NAME");
  }
  if (!std::ranges::all_of(token, [](char c) { return c > ' ' && c <= '~'; })) {
    return InputError("a token may have only printable ASCII characters");
  }
  if (token.size() < kShortestToken || token.size() > kLongestToken) {
    return InputError(fmt::format("a token must have from {} to {} characters; make one with: openssl rand -hex 32",
                                  kShortestToken, kLongestToken));
  }
  return {};
}

Result<Grant> ParseGrant(std::span<const std::string_view> words) {
  UNIDLE_TRY(CheckToken(words.front()));
  Grant grant;
  for (const std::string_view word : words.subspan(1)) {
    if (word.starts_with('#')) {
      break;
    }
    const auto [key, names] = Cut(word, '=');
    if (!IsOneOf(key, {"accounts", "namespaces"})) {
      return InputError("only accounts=NAME,NAME or namespaces=NAME,NAME may follow a token");
    }
    for (const std::string_view name : Split(names, ',')) {
      if (name.empty()) {
        return InputError(fmt::format("{0}= lacks a name; write {0}=NAME,NAME with no spaces", key));
      }
      grant.accounts.emplace_back(name);
    }
  }
  std::ranges::sort(grant.accounts);
  grant.accounts.erase(std::ranges::unique(grant.accounts).begin(), grant.accounts.end());
  return grant;
}

void WarnIfOpen(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) && (status.st_mode & (S_IROTH | S_IWOTH)) != 0) {
    Log(fmt::format("warning: other users can {} the tokens; run: chmod o-rw {}",
                    (status.st_mode & S_IROTH) != 0 ? "read" : "change", ForShell(path)));
  }
}

}  // namespace

Result<Access> Access::Load(const std::string& token_file, const std::vector<std::string>& allowed_hosts) {
  Access access;
  access.own_names_ = OwnNames();
  for (const std::string& host : allowed_hosts) {
    std::optional<Authority> authority = ParseAuthority(host);
    if (!authority) {
      return InputError("--allow-host: " + Quoted(host) + " is not a host's name, such as gpus.example.org");
    }
    access.hosts_.push_back(std::move(authority->host));
  }
  if (!token_file.empty()) {
    UNIDLE_TRY(access.ReadTokens(token_file));
    WarnIfOpen(token_file);
  }
  return access;
}

Status Access::ReadTokens(const std::string& path) {
  Input input = UNIDLE_TRY(Input::Open(path));
  while (const std::optional<std::string_view> line = input.NextLine()) {
    const std::vector<std::string_view> words = SplitWords(*line);
    if (words.empty() || words.front().starts_with('#')) {
      continue;
    }
    Result<Grant> grant = ParseGrant(words);
    if (!grant) {
      return InputError(input.At(input.line(), grant.error().message));
    }
    const auto digest = Digest(words.front());
    if (std::ranges::find(tokens_, digest, &Token::digest) != tokens_.end()) {
      return InputError(input.At(input.line(), "this token is on an earlier line too"));
    }
    if (tokens_.size() == kMostTokens) {
      return InputError(input.At(input.line(), fmt::format("there may be at most {} tokens", kMostTokens)));
    }
    tokens_.push_back({.digest = digest, .grant = std::move(*grant)});
  }
  UNIDLE_TRY(input.status());
  if (tokens_.empty()) {
    return InputError(input.name() + ": there is no token in it; make one with: openssl rand -hex 32");
  }
  return {};
}

std::optional<std::string> Access::ForeignCause(const IncomingRequest& request) const {
  const auto has = [](const std::vector<std::string>& names, const std::string& name) {
    return std::ranges::find(names, name) != names.end();
  };
  // A browser always sends Host. A load balancer's health check may not.
  const std::optional<Authority> host = ParseAuthority(request.Header("host"));
  if (request.headers.contains("host") &&
      !(host && (IsIp(host->host) || has(own_names_, host->host) || has(hosts_, host->host)))) {
    return "the host " + Quoted(request.Header("host")) + " is not a name of this server; add it with --allow-host";
  }
  if (request.headers.contains("origin")) {
    const std::optional<Authority> origin = ParseOrigin(request.Header("origin"));
    if (origin && (origin == host || has(hosts_, origin->host))) {
      return std::nullopt;
    }
    return "the origin " + Quoted(request.Header("origin")) + " is neither this server nor an --allow-host";
  }
  // Another site's images, scripts and frames come with no Origin. Its links are welcome.
  if (IsOneOf(request.Header("sec-fetch-site"), {"cross-site", "same-site"}) &&
      request.Header("sec-fetch-dest") != "document") {
    return "another site's page may only link to this server";
  }
  return std::nullopt;
}

const Grant* Access::GrantOf(const IncomingRequest& request) const {
  if (tokens_.empty()) {
    return &everything_;
  }
  const auto [scheme, given] = Cut(request.Header("authorization"), ' ');
  if (!EqualsIgnoringCase(scheme, "bearer")) {
    return nullptr;
  }
  // Digests have one length, and all are compared, so the time says nothing about any token.
  const auto digest = Digest(Trim(given));
  const Grant* found = nullptr;
  for (const Token& token : tokens_) {
    if (CRYPTO_memcmp(token.digest.data(), digest.data(), digest.size()) == 0) {
      found = &token.grant;
    }
  }
  return found;
}

}  // namespace unidle::server
