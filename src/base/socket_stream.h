#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/file.h"

struct ssl_ctx_st;
struct ssl_st;

namespace unidle {

// A server's certificates and key, for TLS 1.2 and later.
using TlsContext = std::shared_ptr<ssl_ctx_st>;
Result<TlsContext> LoadTls(const std::string& certificate_pem, const std::string& key_pem);

// An accepted socket that does not block, in the clear or under TLS. The calling thread must have SIGPIPE blocked.
class SocketStream {
 public:
  enum class Outcome : std::uint8_t {
    kMoved,
    kWantsRead,  // Under TLS either call may want either.
    kWantsWrite,
    kClosed,
    kNotTls,  // The client speaks plain HTTP. The stream is in the clear from here on, so that it can be told.
  };
  struct Step {
    Outcome outcome = Outcome::kClosed;
    std::size_t bytes = 0;
  };

  SocketStream(File socket, const TlsContext& tls);  // In the clear if `tls` is null.

  [[nodiscard]] int descriptor() const { return socket_.descriptor(); }
  Step Read(std::span<char> into);
  // After a kWants, the same bytes must be given again.
  Step Write(std::string_view bytes, bool more_follows);
  // Tells the client that nothing follows. What is read afterwards is not deciphered.
  void EndWriting();

 private:
  struct FreeSession {
    void operator()(ssl_st* session) const;
  };

  Step TlsStep(int result, std::size_t bytes);

  File socket_;
  std::unique_ptr<ssl_st, FreeSession> session_;
};

}  // namespace unidle
