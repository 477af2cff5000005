#include "common_flags.hpp"

namespace cli {

CLI::Option* add_text(CLI::App& verb, const std::string& name, std::string& value,
                      const std::string& help) {
  return verb.add_option(name, value, help)->check(program::not_empty());
}

void add_json_flag(CLI::App& verb, bool& json) {
  verb.add_flag("--json", json, "End with the results as one line of JSON");
}

CLI::Option* add_model_flags(CLI::App& verb, ModelFlags& flags) {
  CLI::Option* model =
      add_text(verb, "--model", flags.model, "A model or an adapter: its folder, or its name");
  add_text(verb, "--adapter", flags.adapter, "A LoRA adapter to add to the model")->needs(model);
  return model->required();
}

void add_weights_flag(CLI::App& verb, ModelFlags& flags) {
  std::vector<std::string> names;
  names.reserve(weight_dtypes.size());
  for (const reel::DType dtype : weight_dtypes) names.push_back(to_string(dtype));
  verb.add_option("--weights", flags.weights,
                  "The model's dtype in memory; bf16 takes half, and is frozen")
      ->check(CLI::IsMember(names))
      ->capture_default_str();
}

}  // namespace cli
