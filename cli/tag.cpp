#include "text_flags.hpp"
#include "verbs.hpp"

namespace cli {
namespace {

void run_tag(const TextFlags& flags, const Frontend& frontend) {
  const auto model = open_text_model(locate(flags.model, frontend), reel::nn::Task::tag);
  for_each_chunk(flags, Columns::texts, [&](const TextChunk& chunk) {
    Dim index = 0;
    for (const auto& spans : reel::nn::tag(model, chunk.texts, chunk.input)) {
      SpanFields fields_of(chunk.texts[index]);
      std::vector<program::JsonObject> entities;
      for (const reel::nn::TextSpan& span : spans) {
        program::JsonFields fields = fields_of(span);
        fields.insert(fields.end(), {{"label", span.label}, {"text", span.text}});
        entities.push_back({fields});
      }
      chunk.print(index++, {{"entities", entities}});
    }
  });
}

}  // namespace

void define_tag(CLI::App& verb, const Frontend& frontend) {
  const auto flags = std::make_shared<TextFlags>();
  add_lines_flags(verb, *flags, Columns::texts);
  add_json_flag(verb);
  program::set_action(verb, [flags, &frontend] { run_tag(*flags, frontend); });
}

}  // namespace cli
