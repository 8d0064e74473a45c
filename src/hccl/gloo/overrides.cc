// Gloo trusts whatever connects to it, and ends the process at the first surprise. This module
// comes before Gloo in their own lookup scope, so these definitions replace four that Gloo calls,
// for this copy of Gloo alone.
#include <dlfcn.h>
#include <gloo/transport/tcp/address.h>
#include <gloo/transport/tcp/device.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include <thread>

namespace gloo::transport::tcp {

// Bytes that break the protocol throw on Gloo's own thread. Serving on lets whoever waits for that
// connection time out, and close it.
void Loop::run() {
  const auto original =
      reinterpret_cast<void (*)(Loop*)>(dlsym(RTLD_NEXT, "_ZN4gloo9transport3tcp4Loop3runEv"));
  while (true) {
    try {
      return original(this);
    } catch (const std::exception&) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }
}

// A connection that is reset before it is accepted, as a port scanner's is, has no peer. The name
// only goes into messages, and the first read finds the connection closed.
Address Address::fromPeerName(int fd) {
  sockaddr_storage address{};
  socklen_t size = sizeof address;
  getpeername(fd, reinterpret_cast<sockaddr*>(&address), &size);
  return Address(address);
}

// Gloo's own refuses an address with a port. The name only serves to report the link's speed.
std::string sockaddrToInterfaceName(const attr& /*attributes*/) { return "lo"; }

}  // namespace gloo::transport::tcp

// Gloo writes only to sockets. One whose rank has died would raise SIGPIPE.
extern "C" ssize_t writev(int fd, const iovec* pieces, int count) {
  msghdr message{};
  message.msg_iov = const_cast<iovec*>(pieces);
  message.msg_iovlen = count;
  return sendmsg(fd, &message, MSG_NOSIGNAL);
}
