#include "program.hpp"

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <cstdio>
#include <type_traits>

#include "reel/modes.hpp"
#include "reel/runtime.hpp"
#include "reel/train/signals.hpp"

// A shared OpenBLAS asks this as it loads, and then starts no threads. reel never uses them, and
// they would spin on a core through a program's first tenth of a second.
#ifndef REEL_STATIC_OPENBLAS
extern "C" int openblas_num_threads_env() { return 1; }
#endif

namespace program {
namespace {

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

/// The flags of every command, which say how reel runs it.
struct Machine {
  reel::Dim threads = reel::threads();
  std::string precision = "fp32";
};

bool runs_in_bf16 = false;

/// The commands to choose from, if the program has some and none was given.
std::string missing_commands(CLI::App& app) {
  std::string names;
  for (const CLI::App* command : app.get_subcommands({})) {
    names += (names.empty() ? "" : " or ") + command->get_name();
  }
  return app.get_subcommands().empty() ? names : "";
}

/// CLI11's own message lists all the words that are left over, last first.
std::string describe_extras(CLI::App& app) {
  const std::string word = app.remaining(true).at(0);
  const std::string commands = missing_commands(app);
  if (!commands.empty()) return fmt::format("'{}' is no command; start with {}", word, commands);
  const char* advice = "";
  if (!word.starts_with('-')) advice = "; a value needs its flag, and quotes if it has spaces";
  if (!app.get_subcommands().empty() && !app.remaining().empty())
    advice = "; the command comes first";
  return fmt::format("'{}' was not expected{}", word, advice);
}

}  // namespace

CLI::Validator whole_number(double low, double high) { return within<reel::Dim>(low, high); }

CLI::Validator number(double low, double high) { return within<double>(low, high); }

CLI::Validator not_empty() {
  return {[](const std::string& text) { return text.empty() ? "the value is empty" : ""; }, ""};
}

void set_action(CLI::App& command, std::function<void()> action) {
  const auto machine = std::make_shared<Machine>();
  command.add_option("--threads", machine->threads, "Threads to use; no result depends on it")
      ->transform(whole_number(1, 1024))
      ->capture_default_str();
  command.add_option("--precision", machine->precision, "Of the operands of matrix products")
      ->check(CLI::IsMember({"f32", "fp32", "bf16"}))
      ->capture_default_str();
  command.callback([machine, action = std::move(action)] {
    reel::set_threads(machine->threads);
    const bool mixed = machine->precision == "bf16";
    runs_in_bf16 = mixed && reel::cpu_info().bf16_products;
    if (mixed && !runs_in_bf16) {
      fmt::print(stderr, "There are no bf16 products here, so this runs in fp32.\n");
    }
    const reel::MixedPrecision precision(mixed ? reel::Precision::bf16 : reel::Precision::full);
    action();
  });
}

std::string precision_in_use() { return runs_in_bf16 ? "bf16" : "fp32"; }

int run(CLI::App& app, int argc, char** argv) {
  try {
    app.require_subcommand(0, 1);
    app.parse(argc, argv);
    if (const std::string commands = missing_commands(app); !commands.empty()) {
      throw CLI::RequiredError("A command, " + commands + ",");
    }
    const bool is_lost = std::fflush(stdout) != 0 || std::ferror(stdout) != 0;
    if (is_lost) reel::fail("cannot write to standard output");
    return 0;
  } catch (const CLI::Success& help) {
    return app.exit(help);
  } catch (const CLI::ExtrasError&) {
    fmt::print(stderr, "{}: {} (see --help)\n", app.get_name(), describe_extras(app));
    return 2;
  } catch (const CLI::ParseError& error) {
    fmt::print(stderr, "{}: {} (see --help)\n", app.get_name(), error.what());
    return 2;
  } catch (const std::exception& error) {
    std::fflush(stdout);
    const auto* from_reel = dynamic_cast<const reel::Error*>(&error);
    fmt::print(stderr, "{}: {}\n", app.get_name(),
               from_reel != nullptr ? from_reel->reason() : error.what());
    const auto* stopped = dynamic_cast<const reel::train::Stopped*>(&error);
    return stopped != nullptr ? stopped->status() : 1;
  }
}

}  // namespace program
