#include "reference_cases/call.hpp"

#include <algorithm>

namespace reel::reference {

Json parse_case(const std::string& line) {
  std::string text;
  bool in_string = false;
  for (std::size_t at = 0; at < line.size(); ++at) {
    if (!in_string && (line[at] == 'I' || line[at] == 'N' || line.compare(at, 2, "-I") == 0)) {
      const std::size_t end = std::min(line.find_first_of(",]} ", at), line.size());
      text += '"' + line.substr(at, end - at) + '"';
      at = end - 1;
      continue;
    }
    text += line[at];
    if (line[at] == '"') in_string = !in_string;
    if (line[at] == '\\') text += line[++at];
  }
  return Json::parse(text);
}

std::vector<std::string> labels(const Json& spec, const std::string& role) {
  return spec.value(role, std::vector<std::string>{});
}

Call::Call(const Json& spec, const NamedTensors& file, DType dtype)
    : spec_(spec), file_(file), dtype_(dtype), options_(spec.value("options", Json::object())) {
  const std::vector<std::string> wanted = labels(spec, "gradient");
  for (const std::string& label : labels(spec, "input")) {
    const Tensor x = converted("input", label);
    const bool is_variable = std::count(wanted.begin(), wanted.end(), label) > 0;
    inputs_.add({label, is_variable ? variable(x) : x});
  }
}

Tensor Call::input(const std::string& label) {
  if (!inputs_.contains(label)) throw Failure("the input '" + label + "' is missing");
  return optional_input(label);
}

Tensor Call::optional_input(const std::string& label) {
  read_inputs_.insert(label);
  if (inputs_.contains(label)) return inputs_.at(label);
  // A tensor that Python was given as None is written as a null option.
  if (options_.contains(label) && options_[label].is_null()) read_options_.insert(label);
  return {};
}

std::vector<Tensor> Call::all_inputs() {
  std::vector<Tensor> tensors;
  for (const NamedTensor& entry : inputs_) tensors.push_back(input(entry.name));
  return tensors;
}

Shape Call::integers(const std::string& name, const Shape& fallback) {
  const std::optional<Json> value = optional<Json>(name);
  if (!value) return fallback;
  return value->is_array() ? Shape(value->get<std::vector<Dim>>()) : Shape(value->get<Dim>());
}

void Call::load(const nn::Module& module) {
  if (spec_.contains("error")) return;
  NamedTensors values;
  for (const std::string& label : labels(spec_, "parameter")) {
    values.add({label, converted("parameter", label)});
  }
  parameters_ = module.parameters();
  assign(parameters_, values);
}

Tensor Call::stored(const std::string& role, const std::string& label) const {
  const std::string name = spec_.at("name").get<std::string>() + "/" + role + "/" + label;
  if (!file_.contains(name)) throw Failure("the file has no tensor '" + name + "'");
  return file_.at(name);
}

Tensor Call::converted(const std::string& role, const std::string& label) const {
  const Tensor x = stored(role, label);
  return clone(is_floating(x.dtype()) ? cast(x, dtype_) : x);
}

NamedTensors Call::differentiated() const {
  NamedTensors tensors;
  for (const std::string& label : labels(spec_, "gradient")) {
    tensors.add({label, (inputs_.contains(label) ? inputs_ : parameters_).at(label)});
  }
  return tensors;
}

void Call::check_options_were_read() const {
  for (const auto& item : options_.items()) {
    if (!read_options_.contains(item.key())) throw Failure("unknown option '" + item.key() + "'");
  }
}

void Call::check_inputs_were_read() const {
  for (const NamedTensor& entry : inputs_) {
    if (!read_inputs_.contains(entry.name)) throw Failure("unknown input '" + entry.name + "'");
  }
}

}  // namespace reel::reference
