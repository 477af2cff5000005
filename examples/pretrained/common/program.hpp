#pragma once

#include <fmt/format.h>

#include <functional>
#include <stdexcept>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "reel/shape.hpp"

// A program's edges: its flags, its errors and its last line.
namespace example {

/// Parsing writes to `value`, and what is there beforehand is the default.
struct Flag {
  std::string name{};
  std::variant<bool*, reel::Dim*, double*, std::string*> value{};
  std::string help{};
  /// For a number, both included.
  double low = 0;
  double high = 1e9;
  /// For a string. With none, any will do.
  std::vector<std::string> choices{};
  bool may_be_empty = false;
  bool required = false;
};

/// Every command also takes --threads, --precision and --help.
struct Command {
  std::string name{};
  std::string about{};
  std::vector<Flag> flags{};
  std::function<void()> run{};
};

struct CheckpointFlags {
  reel::Dim every = 500;
  bool resume = false;
};

/// --checkpoint-every and --resume, after a command's `own` flags.
std::vector<Flag> with_checkpoint_flags(CheckpointFlags& checkpoints, std::vector<Flag> own = {});

/// What every program that trains takes.
struct RunFlags {
  reel::Dim steps = 0;
  reel::Dim seed = 1;
  bool json = false;
};

/// --steps, --seed and --json, after a command's `own` flags.
std::vector<Flag> with_run_flags(RunFlags& run, std::vector<Flag> own = {});

/// Parses the flags, runs `program` or the chosen subcommand, and returns the exit status: 2 for
/// a bad flag and 1 for any other error, each after one line on stderr.
int run_program(int argc, char** argv, const Command& program,
                const std::vector<Command>& subcommands = {});

/// "bf16" if --precision asked for it and the CPU has it, and otherwise "fp32".
std::string precision_in_use();

/// Ends the program after a signal, with the status that a shell would give for it.
struct Stopped : std::runtime_error {
  Stopped(const std::string& message, int signal) : runtime_error(message), status(128 + signal) {}
  int status;
};

/// Ends the program with a message about its input.
template <class... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> message, Args&&... args) {
  throw std::runtime_error(fmt::format(message, std::forward<Args>(args)...));
}

/// Refuses if writing the file `path` would lose something, or if its folder is missing. An empty
/// file, a pipe and a device are free. So is an earlier output, which `is_ours(path)` recognises;
/// a reel::Error from that counts as false.
void require_free_file(const std::string& path,
                       const std::function<bool(const std::string&)>& is_ours = {});

/// Refuses a folder that has anything by one of `names`, or the weights of a model or an adapter.
void require_free_folder(const std::string& folder, const std::vector<std::string>& names);

/// Makes a run's folder and checks that `files` can be written in it, so that no run is lost at its
/// end. The folder must be free, unless it has checkpoints, which `Checkpoints` then compares.
void prepare_output(const std::string& folder, const std::vector<std::string>& files);

/// Whether a folder has the weights of a model or an adapter, which no run may overwrite.
bool holds_model(const std::string& folder);

/// Prints a JSON object on one line.
void print_json(const std::vector<std::pair<std::string, std::variant<reel::Dim, double>>>& fields);

}  // namespace example
