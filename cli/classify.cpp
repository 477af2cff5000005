#include "images.hpp"
#include "verbs.hpp"

namespace cli {
namespace {

program::JsonFields label_fields(const reel::nn::Classification& result,
                                 const reel::nn::Head& head) {
  using reel::nn::Problem;
  program::JsonFields fields{{"label", result.label}, {"score", result.score}};
  if (head.problem == Problem::multi_label) fields.emplace_back("labels", result.labels);
  if (head.problem != Problem::single_label && head.labels.size() > 1) {
    program::JsonObject scores;
    for (std::size_t i = 0; i < head.labels.size(); ++i) {
      scores.fields.emplace_back(head.labels[i], result.scores[i]);
    }
    fields.emplace_back("scores", scores);
  }
  return fields;
}

void classify_images(const TextFlags& flags, const ModelSource& source) {
  const std::vector<std::string> paths = image_paths(flags);
  const auto pretrained = open_image_model(source, reel::nn::Task::classify);
  const auto& model = pretrained.model<reel::nn::ImageEncoder>();
  FileFaults faults(paths.size());
  for_each_batch(pretrained, paths, faults, [&](const reel::Tensor& images, const auto& places) {
    auto place = places.begin();
    for (const auto& result : reel::nn::classify(model, images)) {
      program::JsonFields fields = label_fields(result, model.options().head);
      fields.emplace_back("file", paths[*place++]);
      program::print_json(fields);
    }
  });
  faults.finish();
}

void run_classify(const TextFlags& flags, const Frontend& frontend) {
  const ModelSource source = locate(flags.model, frontend);
  if (takes_images(source, flags)) return classify_images(flags, source);
  const auto model = open_text_model(source, reel::nn::Task::classify);
  for_each_chunk(flags, Columns::pairs, [&](const TextChunk& chunk) {
    Dim index = 0;
    for (const auto& result : reel::nn::classify(model, chunk.texts, chunk.input)) {
      chunk.print(index++, label_fields(result, model.head()));
    }
  });
}

}  // namespace

void define_classify(CLI::App& verb, const Frontend& frontend) {
  const auto flags = std::make_shared<TextFlags>();
  add_lines_flags(verb, *flags, Columns::pairs);
  add_images_argument(verb, *flags);
  add_json_flag(verb);
  program::set_action(verb, [flags, &frontend] { run_classify(*flags, frontend); });
}

}  // namespace cli
