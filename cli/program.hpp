#pragma once

#include <functional>
#include <string>

namespace CLI {
class App;
class Validator;
}  // namespace CLI

// What the `reel` command and the examples add to CLI11. It is slow to compile, so a program
// includes <CLI/CLI.hpp> in one file, which CMake's `reel_flags_file` leaves unoptimised.
namespace program {

// For `Option::transform`, with both ends included. CLI11's own checks let NaN and an empty value
// through, and read 010 as octal.
CLI::Validator whole_number(double low, double high = 1e9);
CLI::Validator number(double low, double high);
/// For `Option::check`. An empty value is usually a shell variable that was not set.
CLI::Validator not_empty();

/// Gives a command the flags --threads and --precision, and `action` to run under them.
void set_action(CLI::App& command, std::function<void()> action);

/// "bf16" if --precision asked for it and the CPU has it, and otherwise "fp32".
std::string precision_in_use();

/// Parses the flags, runs the chosen action and returns the exit status: 2 for a bad flag, 128 plus
/// the signal for a stopped run and 1 for any other error, each after one line on stderr.
int run(CLI::App& app, int argc, char** argv);

}  // namespace program
