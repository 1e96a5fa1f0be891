#include "base/socket_stream.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <sys/socket.h>

#include <cerrno>
#include <utility>

namespace unidle {
namespace {

using Bio = std::unique_ptr<BIO, decltype(&BIO_free)>;
using Certificate = std::unique_ptr<X509, decltype(&X509_free)>;
using Key = std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)>;

// Without this, OpenSSL would ask on the terminal.
int NoPassphrase(char* /*into*/, int /*size*/, int /*writing*/, void* /*data*/) { return -1; }

Bio Reader(const std::string& pem) { return {BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())), BIO_free}; }

Certificate NextCertificate(const Bio& reader) {
  return {PEM_read_bio_X509(reader.get(), nullptr, NoPassphrase, nullptr), X509_free};
}

std::string TlsCause() {
  const char* reason = ERR_reason_error_string(ERR_peek_last_error());
  return reason == nullptr ? "no cause is given" : reason;
}

Status UseCertificates(SSL_CTX* context, const std::string& pem) {
  const Bio reader = Reader(pem);
  const Certificate own = NextCertificate(reader);
  if (!own) {
    return InputError("the TLS certificate cannot be read: it must be PEM, from a line -----BEGIN CERTIFICATE-----");
  }
  if (SSL_CTX_use_certificate(context, own.get()) != 1) {
    return InputError("the TLS certificate cannot be used: " + TlsCause());
  }
  while (const Certificate issuer = NextCertificate(reader)) {
    if (SSL_CTX_add1_chain_cert(context, issuer.get()) != 1) {
      return InputError("a certificate in the TLS chain cannot be used: " + TlsCause());
    }
  }
  if (ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE) {
    return InputError("a certificate in the TLS chain cannot be read: " + TlsCause());
  }
  return {};
}

Status UseKey(SSL_CTX* context, const std::string& pem) {
  const Key key(PEM_read_bio_PrivateKey(Reader(pem).get(), nullptr, NoPassphrase, nullptr), EVP_PKEY_free);
  if (!key) {
    return InputError(pem.contains("ENCRYPTED")
                          ? "the TLS key has a passphrase; take it off with: openssl pkey -in KEY -out NEW-KEY"
                          : "the TLS key cannot be read: it must be PEM, from a line -----BEGIN PRIVATE KEY-----");
  }
  if (X509_check_private_key(SSL_CTX_get0_certificate(context), key.get()) != 1) {
    return InputError("the TLS key is not the key of the certificate, which must come first in its file");
  }
  if (SSL_CTX_use_PrivateKey(context, key.get()) != 1) {
    return InputError("the TLS key cannot be used: " + TlsCause());
  }
  return {};
}

SocketStream::Step PlainStep(ssize_t count, SocketStream::Outcome wait) {
  if (count > 0) {
    return {.outcome = SocketStream::Outcome::kMoved, .bytes = static_cast<std::size_t>(count)};
  }
  return {.outcome = count < 0 && (errno == EAGAIN || errno == EINTR) ? wait : SocketStream::Outcome::kClosed};
}

}  // namespace

Result<TlsContext> LoadTls(const std::string& certificate_pem, const std::string& key_pem) {
  ERR_clear_error();
  TlsContext context(SSL_CTX_new(TLS_server_method()), SSL_CTX_free);
  // The list is for TLS 1.2: only ciphers with forward secrecy and authentication, as all of 1.3's are.
  if (!context || SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION) != 1 ||
      SSL_CTX_set_cipher_list(context.get(), "ECDHE+AESGCM:ECDHE+CHACHA20") != 1) {
    return ExternalError("cannot set up TLS: " + TlsCause());
  }
  SSL_CTX_set_options(context.get(), SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_COMPRESSION);
  SSL_CTX_set_mode(context.get(),
                   SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER | SSL_MODE_RELEASE_BUFFERS);
  UNIDLE_TRY(UseCertificates(context.get(), certificate_pem));
  UNIDLE_TRY(UseKey(context.get(), key_pem));
  ERR_clear_error();
  return context;
}

void SocketStream::FreeSession::operator()(ssl_st* session) const { SSL_free(session); }

SocketStream::SocketStream(File socket, const TlsContext& tls) : socket_(std::move(socket)) {
  const int on = 1;
  setsockopt(descriptor(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  if (!tls) {
    return;
  }
  session_.reset(SSL_new(tls.get()));
  if (session_ && SSL_set_fd(session_.get(), descriptor()) == 1) {
    SSL_set_accept_state(session_.get());
  } else {
    session_.reset();
    socket_ = File();  // Rather than serve in the clear.
  }
}

SocketStream::Step SocketStream::Read(std::span<char> into) {
  if (!session_) {
    return PlainStep(recv(descriptor(), into.data(), into.size(), 0), Outcome::kWantsRead);
  }
  ERR_clear_error();
  std::size_t count = 0;
  const int result = SSL_read_ex(session_.get(), into.data(), into.size(), &count);
  return TlsStep(result, count);
}

SocketStream::Step SocketStream::Write(std::string_view bytes, bool more_follows) {
  if (!session_) {
    const int flags = MSG_NOSIGNAL | (more_follows ? MSG_MORE : 0);
    return PlainStep(send(descriptor(), bytes.data(), bytes.size(), flags), Outcome::kWantsWrite);
  }
  ERR_clear_error();
  std::size_t count = 0;
  const int result = SSL_write_ex(session_.get(), bytes.data(), bytes.size(), &count);
  return TlsStep(result, count);
}

void SocketStream::EndWriting() {
  if (session_) {
    SSL_shutdown(session_.get());
    session_.reset();
  }
  shutdown(descriptor(), SHUT_WR);
}

SocketStream::Step SocketStream::TlsStep(int result, std::size_t bytes) {
  switch (SSL_get_error(session_.get(), result)) {
    case SSL_ERROR_NONE:
      return {.outcome = Outcome::kMoved, .bytes = bytes};
    case SSL_ERROR_WANT_READ:
      return {.outcome = Outcome::kWantsRead};
    case SSL_ERROR_WANT_WRITE:
      return {.outcome = Outcome::kWantsWrite};
    default:
      break;
  }
  if (ERR_GET_REASON(ERR_peek_error()) != SSL_R_HTTP_REQUEST) {
    return {.outcome = Outcome::kClosed};
  }
  session_.reset();
  return {.outcome = Outcome::kNotTls};
}

}  // namespace unidle
