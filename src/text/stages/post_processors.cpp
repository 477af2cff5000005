#include <array>

#include "io/json.hpp"
#include "text/stages/stages.hpp"

namespace reel::detail {
namespace {

constexpr std::size_t most_ids_on_a_side = 1024;

/// This one changes offsets alone.
Template read_byte_level_processor(const Settings& /*step*/) { return {}; }

/// Each of the two is a pair of a token and its id.
Template read_cls_and_sep(const Settings& step) {
  const auto id_of = [&](const char* key) {
    const Json& pair = step.at(key);
    step.expect(pair.is_array() && pair.size() == 2, key, "which is not a token and its id");
    return as_id(pair[1], step, key);
  };
  return {.before = {id_of("cls")}, .after = {id_of("sep")}};
}

Template read_template(const Settings& step) {
  Template around;
  int texts = 0;
  for (const Settings& piece : step.objects("single")) {
    if (piece.has("Sequence")) {
      texts += 1;
      continue;
    }
    std::vector<Dim>& side = texts == 0 ? around.before : around.after;
    const Settings token =
        step.object("special_tokens").object(piece.object("SpecialToken").text("id"));
    token.require_keys({"ids"});
    for (const Dim id : token.ids("ids")) side.push_back(id);
    if (side.size() > most_ids_on_a_side) step.unsupported("single", "1024 ids on each side");
  }
  if (texts != 1) step.unsupported("single", "a template that has the text once");
  return around;
}

using PostProcessorRow = StageRow<Template(const Settings&)>;

constexpr std::array post_processor_rows{
    PostProcessorRow{"BertProcessing", read_cls_and_sep},
    PostProcessorRow{"ByteLevel", read_byte_level_processor},
    PostProcessorRow{"RobertaProcessing", read_cls_and_sep},
    PostProcessorRow{"TemplateProcessing", read_template},
};

}  // namespace

Template read_post_processor(const Settings& document) {
  Template around;
  bool follows_template = false;
  for (const Settings& step : steps_of(document, "post_processor", "processors")) {
    const PostProcessorRow& row = row_of(post_processor_rows, step);
    // Hugging Face would take each of the template's pieces for a text of its own.
    if (follows_template && row.type != "ByteLevel") {
      step.unsupported("type", "only ByteLevel after a template");
    }
    const Template outer = row.read(step);
    around.before.insert(around.before.begin(), outer.before.begin(), outer.before.end());
    around.after.insert(around.after.end(), outer.after.begin(), outer.after.end());
    if (row.type == "TemplateProcessing" && outer != Template{}) follows_template = true;
  }
  return around;
}

}  // namespace reel::detail
