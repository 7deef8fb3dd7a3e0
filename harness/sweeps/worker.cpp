#include "harness/sweeps/worker.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstring>
#include <system_error>

#include "harness/sweeps/interrupt.hpp"
#include "harness/sweeps/service.hpp"
#include "harness/text.hpp"
#include "harness/usage_error.hpp"

namespace rnntlab::harness {
namespace {

int checked(int result, const char* call) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), call);
  return result;
}

// Messages are CBOR behind a length, since paths need not be the UTF-8 that JSON text must be. A failed send needs no
// handling: the peer has gone, and the next receive finds that.
void send_message(int socket, const Json& message) {
  std::string body;
  Json::to_cbor(message, body);
  const std::string framed = std::to_string(body.size()) + "\n" + body;
  for (std::string_view rest = framed; !rest.empty();) {
    const ssize_t sent = send(socket, rest.data(), rest.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) return;
    rest.remove_prefix(std::max<ssize_t>(sent, 0));
  }
}

/// It is left unreaped, so that its status can still be read.
bool has_ended(pid_t child) {
  siginfo_t ended{};
  return waitid(P_PID, child, &ended, WEXITED | WNOHANG | WNOWAIT) == 0 && ended.si_pid != 0;
}

/// Empty once the peer has gone. A process that a kernel has forked keeps the worker's end of the socket open, so the
/// parent also names the worker as `child`, and watches the process itself.
std::string receive_message(int socket, pid_t child = 0) {
  constexpr int kInterruptCheckMilliseconds = 100;
  std::string received;
  std::array<char, 1 << 16> piece{};
  while (true) {
    const std::size_t newline = received.find('\n');
    if (newline != std::string::npos && received.size() - newline - 1 == std::stoull(received.substr(0, newline))) {
      return received.substr(newline + 1);
    }
    InterruptGuard::throw_if_interrupted();
    pollfd watched{socket, POLLIN, 0};
    if (poll(&watched, 1, kInterruptCheckMilliseconds) <= 0) {
      if (child != 0 && has_ended(child)) return "";
      continue;
    }
    const ssize_t count = recv(socket, piece.data(), piece.size(), 0);
    if (count <= 0) return "";
    received.append(piece.data(), count);
  }
}

}  // namespace

Worker::Worker(MakeService make_service, bool isolated, std::string check_flags)
    : make_service_(std::move(make_service)), isolated_(isolated), check_flags_(std::move(check_flags)) {}

Worker::~Worker() { retire(); }

Json Worker::call(const Json& request) {
  InterruptGuard::throw_if_interrupted();
  if (!isolated_) return answer(request);
  if (process_ == 0) start();
  checked(ftruncate(output_, 0), "ftruncate");
  send_message(socket_, request);
  Json reply = Json::from_cbor(receive_reply());
  if (reply.contains("usage_error")) throw UsageError("{}", reply["usage_error"].get<std::string>());
  return reply;
}

Json Worker::answer(const Json& request) {
  if (!service_) service_ = make_service_();
  return service_->handle(request);
}

std::string Worker::receive_reply() {
  std::string reply;
  try {
    reply = receive_message(socket_, process_);
  } catch (const Interrupted&) {
    retire();
    throw;
  }
  if (!reply.empty()) return reply;
  const std::string words = last_words();
  const int status = reap();
  if (!WIFSIGNALED(status)) {
    throw WorkerDied(fmt::format("exited the process with status {}", WEXITSTATUS(status)), words, false);
  }
  if (WTERMSIG(status) == SIGALRM) throw WorkerDied(kTimeoutSymptom, words, true);
  throw WorkerDied(fmt::format("died of signal {} ({})", WTERMSIG(status), strsignal(WTERMSIG(status))), words, false);
}

void Worker::start() {
  std::array<int, 2> ends{};
  checked(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()), "socketpair");
  output_ = checked(memfd_create("worker output", MFD_CLOEXEC), "memfd_create");
  checked(fcntl(output_, F_SETFL, O_APPEND), "fcntl");
  std::fflush(nullptr);
  process_ = checked(fork(), "fork");
  const bool is_child = process_ == 0;
  socket_ = ends[is_child ? 1 : 0];
  close(ends[is_child ? 0 : 1]);
  if (is_child) serve();
}

void Worker::serve() {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const rlimit no_core_files{0, 0};
  setrlimit(RLIMIT_CORE, &no_core_files);
  // The terminal and batch schedulers signal the whole group. Stopping is the parent's decision.
  std::signal(SIGINT, SIG_IGN);
  std::signal(SIGTERM, SIG_IGN);
  std::signal(SIGHUP, SIG_IGN);
  std::signal(SIGALRM, SIG_DFL);
  dup2(output_, STDOUT_FILENO);
  dup2(output_, STDERR_FILENO);
  // Nothing may unwind past here, into the copy of the parent's stack.
  try {
    for (std::string request; !(request = receive_message(socket_)).empty();) {
      try {
        const Json reply = answer(Json::from_cbor(request));
        std::fflush(nullptr);  // Or what this kernel printed would come out as a later one's last words.
        send_message(socket_, reply);
      } catch (const UsageError& error) {
        send_message(socket_, {{"usage_error", error.what()}});
      }
    }
  } catch (const std::exception& error) {
    std::fputs(error.what(), stderr);
  } catch (...) {
    std::fputs("an exception of unknown type", stderr);
  }
  _exit(EXIT_FAILURE);
}

void Worker::retire() {
  if (process_ == 0) return;
  kill(process_, SIGKILL);
  reap();
}

int Worker::reap() {
  int status = 0;
  while (waitpid(process_, &status, 0) < 0 && errno == EINTR) {
  }
  close(socket_);
  close(output_);
  process_ = 0;
  return status;
}

std::string Worker::last_words() const {
  constexpr off_t kMostBytes = 300;
  std::string words(kMostBytes, '\0');
  const off_t start = std::max<off_t>(lseek(output_, 0, SEEK_END) - kMostBytes, 0);
  words.resize(std::max<ssize_t>(pread(output_, words.data(), kMostBytes, start), 0));
  std::replace_if(
      words.begin(), words.end(), [](unsigned char letter) { return letter < ' '; }, ' ');
  return std::string(trimmed(words));
}

}  // namespace rnntlab::harness
