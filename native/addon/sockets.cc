#include "addon/sockets.h"

#include <fcntl.h>
#include <sys/socket.h>

#include <cerrno>

#include "addon/fields.h"

namespace swimbird::addon {
namespace {

constexpr int kScrapBytes = 1 << 20;
constexpr int kMostReads = 8;

int descriptor(const Napi::CallbackInfo& call) { return Field(call[0], "descriptor").integer(); }

}  // namespace

Napi::Value accept_pending(const Napi::CallbackInfo& call) {
#ifdef __linux__
  return Napi::Number::New(call.Env(), accept4(descriptor(call), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
#else
  return Napi::Number::New(call.Env(), -1);
#endif
}

Napi::Value duplicate_socket(const Napi::CallbackInfo& call) {
  return Napi::Number::New(call.Env(), fcntl(descriptor(call), F_DUPFD_CLOEXEC, 0));
}

Napi::Value discard_pending(const Napi::CallbackInfo& call) {
  static char scrap[kScrapBytes];  // with MSG_TRUNC, Linux copies nothing to it
  int total = 0;
  for (int read = 0; read < kMostReads; ++read) {
    const ssize_t bytes = recv(descriptor(call), scrap, sizeof scrap, MSG_DONTWAIT | MSG_TRUNC);
    if (bytes < 0 && errno == EAGAIN) break;
    if (bytes <= 0) return Napi::Number::New(call.Env(), -1);
    total += static_cast<int>(bytes);
  }
  return Napi::Number::New(call.Env(), total);
}

}  // namespace swimbird::addon
