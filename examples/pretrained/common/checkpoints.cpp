#include "common/checkpoints.hpp"

#include <zlib.h>

#include <atomic>
#include <csignal>

#include "reel/ops/copy.hpp"
#include "reel/ops/factories.hpp"

namespace example {
namespace {

using reel::Dim;
using reel::RunPosition;
using reel::Tensor;

// No variable of a program's own has a name with a colon.
constexpr const char* losses_name = "run:losses";
constexpr const char* seconds_name = "run:seconds";
constexpr const char* finished_name = "run:finished";

std::atomic<int> caught_signal{0};

void note_signal(int number) { caught_signal = number; }

void handle_signals(void (*handler)(int)) {
  struct sigaction action {};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
  // Ctrl-C also ends the `tee` that a run is piped to, and so may bring a SIGPIPE first.
  for (const int number : {SIGINT, SIGTERM, SIGPIPE}) sigaction(number, &action, nullptr);
  // Under nohup, the run is meant to outlive its terminal.
  struct sigaction hangup {};
  sigaction(SIGHUP, nullptr, &hangup);
  if (hangup.sa_handler != SIG_IGN) sigaction(SIGHUP, &action, nullptr);
}

void put(RunPosition& position, const std::string& name, const std::string& text) {
  position.values[name] = text;
}

void put(RunPosition& position, const std::string& name, const Tensor& tensor) {
  if (tensor.defined()) position.tensors.add({name, tensor});
}

/// As a tensor, a number comes back to the last bit.
template <reel::Element Number>
void put(RunPosition& position, const std::string& name, Number number) {
  put(position, name, reel::from_values<Number>({number}));
}

void get(const RunPosition& position, const std::string& name, std::string& text) {
  if (!position.values.contains(name)) refuse("the checkpoint has no value named '{}'", name);
  text = position.values.at(name);
}

void get(const RunPosition& position, const std::string& name, Tensor& tensor) {
  tensor = position.tensors.contains(name) ? position.tensors.at(name) : Tensor();
}

template <reel::Element Number>
void get(const RunPosition& position, const std::string& name, Number& number) {
  number = position.tensors.at(name).item<Number>();
}

reel::Metadata with_precision(reel::Metadata identity) {
  identity["--precision"] = precision_in_use();
  return identity;
}

}  // namespace

reel::Metadata run_identity(const RunFlags& flags, reel::Metadata own) {
  own["--seed"] = std::to_string(flags.seed);
  own["--steps"] = std::to_string(flags.steps);
  return own;
}

std::optional<reel::Metadata> saved_identity(const std::string& out) {
  constexpr std::string_view prefix = "identity.";
  for (auto files = reel::CheckpointFolder(out + "/checkpoints").files(); !files.empty();
       files.pop_back()) {
    try {
      const reel::TensorFile verified(files.back());
      reel::Metadata identity;
      for (const auto& [key, value] : reel::load_metadata(files.back())) {
        if (key.starts_with(prefix)) identity[key.substr(prefix.size())] = value;
      }
      return identity;
    } catch (const reel::Error&) {
      // Restoring will report the damage.
    }
  }
  return std::nullopt;
}

void add_all_data(reel::Metadata& identity, const std::string& out, const std::string& digest) {
  constexpr const char* key = "all the data";
  const std::optional<reel::Metadata> saved = saved_identity(out);
  if (!saved || saved->contains(key)) identity[key] = digest;
}

bool stop_requested() { return caught_signal != 0; }

Checkpoints::Checkpoints(const CheckpointFlags& flags, Run run)
    : every_(flags.every),
      run_(std::move(run)),
      folder_(run_.out + "/checkpoints", {.identity = with_precision(run_.identity)}) {
  if (run_.writes) open(flags.resume);
  caught_signal = 0;
  handle_signals(note_signal);
}

void Checkpoints::open(bool resume) {
  lock_.emplace(run_.out);
  const reel::Restored restored = folder_.restore(run_.state);
  for (const std::string& damage : restored.damaged) {
    fmt::print(stderr, "Passing over a checkpoint: {}\n", damage);
  }
  if (!restored.position) {
    if (holds_model(run_.out)) {
      refuse("{} holds a model but no checkpoint of this run; choose another --out", run_.out);
    }
    // This marks the folder as this run's, and shows at once if the disk has no room.
    return save(history_, false);
  }
  take(*restored.position);
  if (restored.position->values.contains(finished_name)) {
    fmt::print("This run has finished already. Remove {} to train it again.\n", run_.out);
  } else if (step() > 0) {
    if (!resume) {
      refuse("{} holds this run at step {}; add --resume, or remove the folder to start again",
             run_.out, step());
    }
    fmt::print("Resuming after step {}\n", step());
  }
}

Checkpoints::~Checkpoints() { handle_signals(SIG_DFL); }

void Checkpoints::after_step(const History& history, bool stop) {
  const Dim done = std::ssize(history.losses);
  if (stop || (every_ > 0 && done % every_ == 0)) save(history, false);
  if (!stop) return;
  throw Stopped(run_.writes
                    ? fmt::format("stopped and saved after step {}; add --resume to go on", done)
                    : "stopped",
                stop_requested() ? caught_signal.load() : SIGTERM);
}

void Checkpoints::finish(const History& history) {
  save(history, true);
  handle_signals(SIG_DFL);
  if (stop_requested()) throw Stopped("stopped at the very end; run it again", caught_signal);
}

void Checkpoints::take(const RunPosition& position) {
  history_.losses = position.tensors.at(losses_name).to_vector<double>();
  get(position, seconds_name, history_.seconds);
  for (const auto& item : run_.variables) {
    std::visit([&](auto* variable) { get(position, item.first, *variable); }, item.second);
  }
}

void Checkpoints::save(const History& history, bool finished) {
  if (!run_.writes) return;
  RunPosition position{std::ssize(history.losses)};
  put(position, losses_name, reel::from_values(history.losses, {position.step}));
  put(position, seconds_name, history.seconds);
  if (finished) position.values[finished_name] = "yes";
  for (const auto& item : run_.variables) {
    std::visit([&](const auto* variable) { put(position, item.first, *variable); }, item.second);
  }
  folder_.save(run_.state, position);
}

std::string fingerprint(std::string_view text) {
  return fingerprint(reel::from_values(std::vector<Dim>(text.begin(), text.end())));
}

std::string fingerprint(const std::vector<std::string>& texts) {
  uLong crc = 0;
  for (const std::string& text : texts) {
    const std::string framed = fmt::format("{} {}", text.size(), text);
    crc = crc32_z(crc, reinterpret_cast<const Bytef*>(framed.data()), framed.size());
  }
  return fmt::format("{} texts, CRC-32 {:08x}", texts.size(), crc);
}

std::string fingerprint(const Tensor& values) {
  const auto digest = [&](const auto& numbers) {
    const auto* bytes = reinterpret_cast<const Bytef*>(numbers.data());
    return fmt::format("{}, CRC-32 {:08x}", to_string(values.shape()),
                       crc32_z(0, bytes, numbers.size() * sizeof numbers[0]));
  };
  if (is_floating(values.dtype())) return digest(cast(values, reel::DType::f32).to_vector<float>());
  return digest(values.to_vector<Dim>());
}

}  // namespace example
