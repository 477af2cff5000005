#include <CLI/CLI.hpp>
#include <cstdio>
#include <type_traits>

#include "common/program.hpp"
#include "reel/modes.hpp"
#include "reel/runtime.hpp"

namespace example {
namespace {

/// CLI11's own checks let NaN and an empty value through, and read 010 as octal.
template <class Number>
CLI::Validator within(double low, double high) {
  const auto check = [low, high](std::string& text) {
    char* end = nullptr;
    const double value = std::is_integral_v<Number>
                             ? static_cast<double>(std::strtoll(text.c_str(), &end, 10))
                             : std::strtod(text.c_str(), &end);
    if (!text.empty() && *end == '\0' && value >= low && value <= high) {
      text = fmt::format("{}", static_cast<Number>(value));
      return std::string();
    }
    return fmt::format("'{}' is not a {}number from {} to {}", text,
                       std::is_integral_v<Number> ? "whole " : "", low, high);
  };
  return {check, ""};
}

void add(CLI::App& app, const Flag& flag, bool& value) {
  app.add_flag(flag.name, value, flag.help);
}

void add(CLI::App& app, const Flag& flag, std::string& value) {
  CLI::Option* option = app.add_option(flag.name, value, flag.help);
  option->capture_default_str()->required(flag.required);
  if (!flag.may_be_empty) {
    option->check([](const std::string& text) { return text.empty() ? "the value is empty" : ""; });
  }
  if (!flag.choices.empty()) option->check(CLI::IsMember(flag.choices));
}

template <class Number>
void add(CLI::App& app, const Flag& flag, Number& value) {
  CLI::Option* option = app.add_option(flag.name, value, flag.help);
  option->transform(within<Number>(flag.low, flag.high))->required(flag.required);
  // A default out of range stands for one that is chosen later.
  if (static_cast<double>(value) >= flag.low) option->capture_default_str();
}

/// The flags of every command, which say how reel runs it.
struct Machine {
  reel::Dim threads = reel::threads();
  std::string precision = "fp32";
};

bool runs_in_bf16 = false;

void describe(CLI::App& app, const Command& command, Machine& machine) {
  std::vector<Flag> flags = command.flags;
  flags.push_back(
      {"--threads", &machine.threads, "Threads to use; no result depends on it", 1, 1024});
  flags.push_back({.name = "--precision",
                   .value = &machine.precision,
                   .help = "Of the operands of matrix products",
                   .choices = {"f32", "fp32", "bf16"}});
  for (const Flag& flag : flags) {
    std::visit([&](auto* value) { add(app, flag, *value); }, flag.value);
  }
  app.callback([&command, &machine] {
    reel::set_threads(machine.threads);
    const bool mixed = machine.precision == "bf16";
    if (mixed && !reel::cpu_info().bf16_products) {
      fmt::print(stderr, "There are no bf16 products here, so this runs in fp32.\n");
    }
    runs_in_bf16 = mixed && reel::cpu_info().bf16_products;
    const reel::MixedPrecision precision(mixed ? reel::Precision::bf16 : reel::Precision::full);
    command.run();
  });
}

}  // namespace

std::string precision_in_use() { return runs_in_bf16 ? "bf16" : "fp32"; }

std::vector<Flag> with_checkpoint_flags(CheckpointFlags& checkpoints, std::vector<Flag> own) {
  own.push_back({"--checkpoint-every", &checkpoints.every,
                 "Steps between checkpoints; with 0, only at the start, on Ctrl-C and at the end"});
  own.push_back({"--resume", &checkpoints.resume, "Go on from the newest checkpoint, if any"});
  return own;
}

std::vector<Flag> with_run_flags(RunFlags& run, std::vector<Flag> own) {
  own.push_back({"--steps", &run.steps, "Training steps", 1});
  own.push_back({"--seed", &run.seed, "The same seed gives the same run", 0, 1e15});
  own.push_back({"--json", &run.json, "End with the results as one line of JSON"});
  return own;
}

int run_program(int argc, char** argv, const Command& program,
                const std::vector<Command>& subcommands) {
  Machine machine;
  CLI::App app(program.about, program.name);
  if (subcommands.empty()) describe(app, program, machine);
  std::string names;
  for (const Command& command : subcommands) {
    describe(*app.add_subcommand(command.name, command.about), command, machine);
    names += (names.empty() ? "" : " or ") + command.name;
  }
  app.require_subcommand(0, 1);

  try {
    app.parse(argc, argv);
    if (!subcommands.empty() && app.get_subcommands().empty()) {
      throw CLI::RequiredError("A command, " + names + ",");
    }
    const bool is_lost = std::fflush(stdout) != 0 || std::ferror(stdout) != 0;
    if (is_lost) refuse("cannot write to standard output");
    return 0;
  } catch (const CLI::Success& help) {
    return app.exit(help);
  } catch (const CLI::ParseError& error) {
    fmt::print(stderr, "{}: {} (see --help)\n", program.name, error.what());
    return 2;
  } catch (const std::exception& error) {
    std::fflush(stdout);
    const auto* from_reel = dynamic_cast<const reel::Error*>(&error);
    fmt::print(stderr, "{}: {}\n", program.name,
               from_reel != nullptr ? from_reel->reason() : error.what());
    const auto* stopped = dynamic_cast<const Stopped*>(&error);
    return stopped != nullptr ? stopped->status : 1;
  }
}

}  // namespace example
