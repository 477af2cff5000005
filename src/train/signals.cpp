#include "reel/train/signals.hpp"

#include <array>
#include <atomic>
#include <csignal>
#include <mutex>

#include "core/lifetime.hpp"

namespace reel::train {
namespace {

// Ctrl-C also ends the `tee` that a run is piped to, and so may bring a SIGPIPE first.
constexpr std::array stop_signals{SIGINT, SIGTERM, SIGHUP, SIGPIPE};

constinit std::atomic<int> last_signal{0};
constinit std::atomic<unsigned> signal_count{0};

constinit std::mutex handlers_mutex;
const detail::HeldAcrossFork<handlers_mutex> handlers_across_fork;
constinit int living_guards = 0;
constinit std::array<struct sigaction, stop_signals.size()> host_handlers{};

void note_signal(int number) {
  last_signal = number;
  ++signal_count;
}

}  // namespace

StopSignals::StopSignals() : earlier_signals_(signal_count) {
  const std::lock_guard lock(handlers_mutex);
  if (living_guards++ > 0) return;
  struct sigaction action {};
  action.sa_handler = note_signal;
  action.sa_flags = SA_RESTART;
  for (std::size_t i = 0; i < stop_signals.size(); ++i) {
    const int number = stop_signals[i];
    sigaction(number, nullptr, &host_handlers[i]);
    // A shell starts background jobs with SIGINT ignored, and they too should stop on request.
    const bool is_request = number == SIGINT || number == SIGTERM;
    if (is_request || host_handlers[i].sa_handler != SIG_IGN) sigaction(number, &action, nullptr);
  }
}

StopSignals::~StopSignals() {
  const std::lock_guard lock(handlers_mutex);
  if (--living_guards > 0) return;
  for (std::size_t i = 0; i < stop_signals.size(); ++i) {
    sigaction(stop_signals[i], &host_handlers[i], nullptr);
  }
}

int StopSignals::caught() const {
  return signal_count != earlier_signals_ ? last_signal.load() : 0;
}

Stopped::Stopped(std::string_view reason, int signal)
    : Error(std::string(reason)), status_(128 + signal) {}

}  // namespace reel::train
