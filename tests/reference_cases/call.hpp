#pragma once

#include <functional>
#include <map>
#include <nlohmann/json.hpp>
#include <optional>
#include <set>
#include <stdexcept>
#include <string>

#include "reel/reel.hpp"

namespace reel::reference {

using Json = nlohmann::json;

/// Why a case fails. It is no reel::Error, so it cannot pass for the error that a case expects.
class Failure : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// One line of a family. Python writes Infinity and NaN bare, which here become strings.
Json parse_case(const std::string& line);

/// The labels that a case lists under a role, such as "input".
std::vector<std::string> labels(const Json& spec, const std::string& role);

/// A case's inputs and options, for one run in one dtype. It notes which of them were read, so a
/// kind must read all its options before it calls anything that may throw.
class Call {
 public:
  Call(const Json& spec, const NamedTensors& file, DType dtype);

  DType dtype() const { return dtype_; }

  Tensor input(const std::string& label);
  /// Undefined if the case has none.
  Tensor optional_input(const std::string& label);
  std::vector<Tensor> all_inputs();

  /// Empty if the option is left out or null.
  template <class T>
  std::optional<T> optional(const std::string& name) {
    read_options_.insert(name);
    const auto found = options_.find(name);
    if (found == options_.end() || found->is_null()) return std::nullopt;
    if constexpr (std::is_same_v<T, double>) {
      if (found->is_string()) return std::stod(found->template get<std::string>());
    }
    return found->template get<T>();
  }

  template <class T>
  T option(const std::string& name) {
    if (const std::optional<T> value = optional<T>(name)) return *value;
    throw Failure("the option '" + name + "' is missing");
  }

  /// Leaves `field` at the library's default if the option is left out.
  template <class T>
  void read(const std::string& name, T& field) {
    field = optional<T>(name).value_or(field);
  }

  /// The same for an option that names one of `choices`.
  template <class Field, class Choice>
  void read(const std::string& name, Field& field, const std::map<std::string, Choice>& choices) {
    const std::optional<std::string> chosen = optional<std::string>(name);
    if (!chosen) return;
    if (!choices.contains(*chosen)) throw Failure("unknown " + name + " '" + *chosen + "'");
    field = choices.at(*chosen);
  }

  /// An option that is one integer or a list of them.
  Shape integers(const std::string& name, const Shape& fallback = {});

  nn::Scope root() const { return nn::Scope::root({.dtype = dtype_}); }
  /// Gives a module the case's parameters, strictly by name. A case with an error has none.
  void load(const nn::Module& module);

  /// A tensor of the file as it was stored, and one converted to the dtype under test.
  Tensor stored(const std::string& role, const std::string& label) const;
  Tensor converted(const std::string& role, const std::string& label) const;
  /// The inputs and parameters whose gradients the case lists.
  NamedTensors differentiated() const;

  void check_options_were_read() const;
  void check_inputs_were_read() const;

 private:
  const Json& spec_;
  const NamedTensors& file_;
  DType dtype_;
  Json options_;
  NamedTensors inputs_;
  NamedTensors parameters_;
  std::set<std::string> read_options_;
  std::set<std::string> read_inputs_;
};

/// A kind's results by label. A lone one is "y".
struct Outputs {
  Outputs() = default;
  Outputs(const Tensor& y) { tensors["y"] = y; }
  std::map<std::string, Tensor> tensors;
};

using Kinds = std::map<std::string, std::function<Outputs(Call&)>>;

Kinds op_kinds();
Kinds array_kinds();
Kinds port_kinds();
Kinds module_kinds();
Kinds optimizer_kinds();

}  // namespace reel::reference
