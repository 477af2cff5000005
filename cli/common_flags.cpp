#include "common_flags.hpp"

#include "reel/modes.hpp"

namespace cli {

CLI::Option* add_text(CLI::App& verb, const std::string& name, std::string& value,
                      const std::string& help) {
  return verb.add_option(name, value, help)->check(program::not_empty());
}

void add_json_flag(CLI::App& verb, bool& json) {
  verb.add_flag("--json", json, "End with the results as one line of JSON");
}

void add_json_flag(CLI::App& verb) {
  verb.add_flag("--json")->description("The results are JSON anyway");
}

CLI::Option* add_model_flags(CLI::App& verb, ModelFlags& flags) {
  CLI::Option* model = add_text(verb, "--model", flags.model,
                                "A model or an adapter: its folder, its name or a GGUF file");
  add_text(verb, "--adapter", flags.adapter, "A LoRA adapter to add to the model")->needs(model);
  return model->required();
}

CLI::Option* add_dtype(CLI::App& verb, const std::string& name, std::string& value,
                       const std::string& help) {
  std::vector<std::string> names;
  std::ranges::transform(weight_dtypes(), std::back_inserter(names),
                         [](reel::DType dtype) { return to_string(dtype); });
  // These are how other tools spell them.
  const auto in_our_spelling = [](std::string text) {
    text = CLI::detail::to_lower(text);
    if (text == "q4_k_m" || text == "q5_k_m") text.resize(4);
    return text == "fp32" || text == "fp16" ? text.erase(1, 1) : text;
  };
  return verb.add_option(name, value, help)
      ->check(CLI::IsMember(names))
      ->transform(in_our_spelling);
}

void add_weights_flag(CLI::App& verb, ModelFlags& flags) {
  add_dtype(verb, "--weights", flags.weights,
            "The model's dtype in memory: by default f32, or as stored if it is quantized or GGUF; "
            "narrow weights are frozen");
  const auto mode = std::make_shared<std::optional<reel::ExactProducts>>();
  verb.add_flag_callback(
      "--exact", [mode] { mode->emplace(); },
      "Multiply quantized weights in f32, without rounding their inputs; it is slower");
}

}  // namespace cli
