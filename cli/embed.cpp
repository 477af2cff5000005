#include <fmt/format.h>

#include "embedding_source.hpp"
#include "reel/io.hpp"
#include "reel/streams.hpp"
#include "reel/train/outputs.hpp"
#include "text_flags.hpp"
#include "verbs.hpp"

namespace cli {
namespace {

struct EmbedFlags {
  TextFlags text{};
  std::string out{};
  bool json = false;
};

bool holds_embeddings(const std::string& path) {
  const std::map<std::string, reel::Shape> shapes = reel::TensorFile(path).shapes();
  return shapes.size() == 1 && shapes.contains("embeddings");
}

void run_embed(const EmbedFlags& flags, const Frontend& frontend) {
  reel::train::require_free_file(flags.out, holds_embeddings);
  const auto model = open_text_model(locate(flags.text.model, frontend), reel::nn::Task::embed);
  const Dim width = model.encoder().output_dim();
  reel::MatrixWriter file(flags.out, "embeddings", width);
  EmbeddingSource source(model);
  for_each_chunk(flags.text, false, [&](const TextChunk& chunk) {
    source.add(chunk.texts);
    file.append(reel::nn::embed(model, chunk.texts, chunk.input));
  });
  const Dim rows = file.finish(source.metadata());
  fmt::print("{} embeddings of width {} are in {}\n", rows, width, flags.out);
  if (flags.json) program::print_json({{"out", flags.out}, {"rows", rows}, {"dim", width}});
}

}  // namespace

void define_embed(CLI::App& verb, const Frontend& frontend) {
  const auto flags = std::make_shared<EmbedFlags>();
  flags->text.refuses_blank_rows = true;
  add_lines_flags(verb, flags->text);
  add_text(verb, "--out", flags->out, "A safetensors file, for the tensor 'embeddings'")
      ->required();
  CLI::Option* prompt = add_text(verb, "--prompt-name", flags->text.input.prompt,
                                 "One of the folder's prompts, such as query or document");
  add_text(verb, "--prefix", flags->text.input.prefix, "What to put before each text")
      ->excludes(prompt);
  add_json_flag(verb, flags->json);
  program::set_action(verb, [flags, &frontend] { run_embed(*flags, frontend); });
}

}  // namespace cli
