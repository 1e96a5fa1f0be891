#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/http_server.h"

namespace unidle::server {

// What a request may see.
struct Grant {
  std::vector<std::string> accounts;  // Sorted. Empty for everything.

  [[nodiscard]] bool is_limited() const { return !accounts.empty(); }
};

// Who may ask, under which names and from which pages. docs/serve.md has the rules.
class Access {
 public:
  // With no token file, every request is granted everything. Errors name the file and line, and never quote a token.
  static Result<Access> Load(const std::string& token_file, const std::vector<std::string>& allowed_hosts);

  // Why the request's Host or Origin is refused, if it is.
  [[nodiscard]] std::optional<std::string> ForeignCause(const IncomingRequest& request) const;
  // Null without a token that is known.
  [[nodiscard]] const Grant* GrantOf(const IncomingRequest& request) const;

 private:
  struct Token {
    std::array<unsigned char, 32> digest{};
    Grant grant;
  };

  Status ReadTokens(const std::string& path);

  std::vector<Token> tokens_;
  std::vector<std::string> own_names_;
  std::vector<std::string> hosts_;
  Grant everything_;
};

}  // namespace unidle::server
