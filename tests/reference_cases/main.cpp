// reference_cases FOLDER: runs every case of the format in tests/reference/README.md.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <filesystem>

#include "reference_cases/call.hpp"

namespace reel::reference {
namespace {

namespace fs = std::filesystem;

const Kinds::mapped_type& kind_of(const Json& spec) {
  static const Kinds kinds = [] {
    Kinds all = op_kinds();
    all.merge(array_kinds());
    all.merge(port_kinds());
    all.merge(module_kinds());
    all.merge(optimizer_kinds());
    return all;
  }();
  const auto name = spec.at("kind").get<std::string>();
  if (!kinds.contains(name)) throw Failure("unknown kind '" + name + "'");
  return kinds.at(name);
}

/// Of the finite values, since one infinity would otherwise let every element pass.
double root_mean_square(const std::vector<double>& values) {
  double total = 0;
  for (const double value : values) total += std::isfinite(value) ? value * value : 0;
  return std::sqrt(total / static_cast<double>(values.size()));
}

void compare(const Call& call, const std::string& role, const std::string& label,
             const Tensor& result) {
  const Tensor stored = call.stored(role, label);
  const bool is_real = is_floating(stored.dtype());
  const DType dtype = is_real ? call.dtype() : stored.dtype();
  if (result.shape() != stored.shape() || result.dtype() != dtype) {
    throw Failure(fmt::format("{} {} is {}{}, not {}{}", role, label, to_string(result.dtype()),
                              to_string(result.shape()), to_string(dtype),
                              to_string(stored.shape())));
  }
  const double tolerance = dtype == DType::f64 ? 1e-9 : 1e-4;
  const std::vector<double> got = result.to_vector<double>();
  const std::vector<double> want = stored.to_vector<double>();
  const double rms = root_mean_square(want);
  for (std::size_t i = 0; i < want.size(); ++i) {
    const bool is_near = is_real && std::isfinite(want[i]) &&
                         std::abs(got[i] - want[i]) <= tolerance * (1 + std::abs(want[i]) + rms);
    if (got[i] == want[i] || is_near) continue;
    throw Failure(
        fmt::format("{} {}, element {}: got {}, want {}", role, label, i, got[i], want[i]));
  }
}

void check_values(const Json& spec, Call& call) {
  const std::map<std::string, Tensor> outputs = kind_of(spec)(call).tensors;
  call.check_options_were_read();
  call.check_inputs_were_read();
  const std::vector<std::string> expected = labels(spec, "output");
  if (expected.size() != outputs.size()) {
    throw Failure(fmt::format("{} outputs, not {}", outputs.size(), expected.size()));
  }
  for (const std::string& label : expected) {
    if (!outputs.contains(label)) throw Failure("there is no output '" + label + "'");
    compare(call, "output", label, outputs.at(label));
  }

  const NamedTensors differentiated = call.differentiated();
  if (differentiated.empty()) return;
  Tensor total = zeros({}, {.dtype = call.dtype()});
  for (const std::string& label : labels(spec, "cotangent")) {
    total = total + sum(outputs.at(label) * call.converted("cotangent", label));
  }
  const Gradients gradients = backward(total, differentiated);
  for (const NamedTensor& entry : differentiated) {
    compare(call, "gradient", entry.name, gradients[entry.tensor]);
  }
}

void check_refusal(const Json& spec, Call& call) {
  try {
    kind_of(spec)(call);
  } catch (const Error&) {
    call.check_options_were_read();
    return;
  }
  throw Failure("no error, though " + spec.at("error").get<std::string>());
}

/// Throws at the first of the four ways of running the case in which it fails.
void check_case(const Json& spec, const NamedTensors& file) {
  for (const DType dtype : {DType::f64, DType::f32}) {
    for (const bool fused : {true, false}) {
      std::optional<NoFusion> no_fusion;
      if (!fused) no_fusion.emplace();
      try {
        Call call(spec, file, dtype);
        (spec.contains("error") ? check_refusal : check_values)(spec, call);
      } catch (const std::exception& error) {
        throw Failure(fmt::format("{}, {}: {}", to_string(dtype), fused ? "fused" : "composed",
                                  error.what()));
      }
    }
  }
}

struct Tally {
  Dim passed = 0;
  Dim failed = 0;

  void fail(const std::string& what, const std::exception& error) {
    fmt::print("FAILED {}: {}\n", what, error.what());
    ++failed;
  }
};

void run_family(const fs::path& path, Tally& tally) {
  const NamedTensors file = load(fs::path(path).replace_extension(".safetensors").string());
  const std::vector<std::string> lines = read_lines(path.string());
  for (std::size_t i = 0; i < lines.size(); ++i) {
    if (lines[i].find_first_not_of(" \t") == std::string::npos) continue;
    std::string name = fmt::format("line {}", i + 1);
    try {
      const Json spec = parse_case(lines[i]);
      name = spec.at("name").get<std::string>();
      check_case(spec, file);
      ++tally.passed;
    } catch (const std::exception& error) {
      tally.fail(path.stem().string() + "/" + name, error);
    }
  }
}

Tally run_folder(const fs::path& folder) {
  std::vector<fs::path> families;
  std::error_code problem;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, problem)) {
    if (entry.path().extension() == ".jsonl") families.push_back(entry.path());
  }
  std::sort(families.begin(), families.end());
  Tally tally;
  for (const fs::path& path : families) {
    try {
      run_family(path, tally);
    } catch (const std::exception& error) {
      tally.fail(path.stem().string(), error);
    }
  }
  if (tally.passed + tally.failed == 0) {
    fmt::print("{}: {}\n", folder.string(), problem ? problem.message() : "there are no cases");
  }
  return tally;
}

}  // namespace
}  // namespace reel::reference

int main(int argc, char** argv) {
  if (argc != 2) {
    fmt::print(stderr, "usage: reference_cases FOLDER\n");
    return 2;
  }
  const auto [passed, failed] = reel::reference::run_folder(argv[1]);
  fmt::print("{} passed, {} failed\n", passed, failed);
  return passed > 0 && failed == 0 ? 0 : 1;
}
