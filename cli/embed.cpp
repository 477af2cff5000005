#include <fmt/format.h>

#include "embedding_source.hpp"
#include "images.hpp"
#include "reel/io.hpp"
#include "reel/ops/factories.hpp"
#include "reel/ops/views.hpp"
#include "reel/streams.hpp"
#include "reel/train/outputs.hpp"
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

void report_embeddings(const EmbedFlags& flags, Dim rows, Dim width) {
  fmt::print("{} embeddings of width {} are in {}\n", rows, width, flags.out);
  if (flags.json) program::print_json({{"out", flags.out}, {"rows", rows}, {"dim", width}});
}

/// An image that cannot be read keeps its row, as zeros, so that no other is shifted.
void embed_images(const EmbedFlags& flags, const ModelSource& source) {
  const std::vector<std::string> paths = image_paths(flags.text);
  const auto pretrained = open_image_model(source, reel::nn::Task::embed);
  const auto& model = pretrained.model<reel::nn::ImageEncoder>();
  const Dim width = model.output_dim();
  reel::MatrixWriter file(flags.out, "embeddings", width);
  Dim written = 0;
  const auto skip_to = [&](Dim place) {
    for (; written < place; ++written) file.add(reel::zeros({1, width}));
  };
  FileFaults faults(paths.size());
  for_each_batch(pretrained, paths, faults, [&](const reel::Tensor& images, const auto& places) {
    const reel::Tensor rows = reel::nn::embed(model, images);
    for (Dim row = 0; row < rows.size(0); ++row, ++written) {
      skip_to(places[row]);
      file.add(slice(rows, 0, row, row + 1));
    }
  });
  if (written == 0) faults.finish();
  skip_to(std::ssize(paths));
  report_embeddings(flags, file.finish({}), width);
  faults.finish();
}

void run_embed(const EmbedFlags& flags, const Frontend& frontend) {
  reel::train::require_free_file(flags.out, holds_embeddings);
  const ModelSource located = locate(flags.text.model, frontend);
  if (takes_images(located, flags.text)) return embed_images(flags, located);
  const auto model = open_text_model(located, reel::nn::Task::embed);
  const Dim width = model.network().output_dim();
  reel::MatrixWriter file(flags.out, "embeddings", width);
  EmbeddingSource source(model);
  for_each_chunk(flags.text, Columns::texts, [&](const TextChunk& chunk) {
    source.add(chunk.texts);
    file.add(reel::nn::embed(model, chunk.texts, chunk.input));
  });
  report_embeddings(flags, file.finish(source.metadata()), width);
}

}  // namespace

void define_embed(CLI::App& verb, const Frontend& frontend) {
  const auto flags = std::make_shared<EmbedFlags>();
  flags->text.refuses_blank_rows = true;
  add_lines_flags(verb, flags->text, Columns::texts);
  add_images_argument(verb, flags->text);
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
