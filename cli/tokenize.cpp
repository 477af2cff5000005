#include <fmt/ranges.h>

#include "common_flags.hpp"
#include "json_line.hpp"
#include "reel/io.hpp"
#include "verbs.hpp"

namespace cli {
namespace {

struct TokenizeFlags {
  ModelFlags model{};
  std::string file{};
  bool json = false;
};

void run_tokenize(const TokenizeFlags& flags, const Frontend& frontend) {
  const std::string text = reel::read_text(flags.file);
  const ModelSource source = locate(flags.model, frontend, Parts::tokenizer);
  const reel::Tokenizer tokenizer =
      reel::Tokenizer::load(reel::nn::Pretrained::find_tokenizer(source.path, source.options));
  const std::vector<Dim> ids = tokenizer.encode(text, with_special_names);
  fmt::print("{}\n", fmt::join(ids, " "));
  if (flags.json) program::print_json({{"ids", ids}, {"tokens", std::ssize(ids)}});
}

}  // namespace

void define_tokenize(CLI::App& verb, const Frontend& frontend) {
  const auto flags = std::make_shared<TokenizeFlags>();
  add_model_flags(verb, flags->model);
  add_text(verb, "--file", flags->file, "A text file")->required();
  add_json_flag(verb, flags->json);
  program::set_action(verb, [flags, &frontend] { run_tokenize(*flags, frontend); });
}

}  // namespace cli
