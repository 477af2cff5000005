#include <array>

#include "io/json.hpp"
#include "text/stages/stages.hpp"

namespace reel::detail {
namespace {

constexpr std::size_t most_ids_on_a_side = 1024;

/// What the steps so far make of one text or of a pair. Each step takes every part for a text.
using Parts = std::vector<Template>;

struct TemplateDraft {
  Parts single{{Slot{.text = 0}}};
  /// Empty once a step has no template for a pair.
  Parts pair{{Slot{.text = 0}}, {Slot{.text = 1, .type = 1}}};
  std::vector<OffsetTrim> trims{};
};

Template joined(const Parts& parts) {
  Template slots;
  for (const Template& part : parts) slots.insert(slots.end(), part.begin(), part.end());
  return slots;
}

void set_type(Template& part, Dim type) {
  for (Slot& slot : part) slot.type = type;
}

void add_trim(const Settings& step, TemplateDraft& draft) {
  if (!step.flag("trim_offsets", true)) return;
  draft.trims.push_back({.spares_prefix_space = step.flag("add_prefix_space", true)});
}

/// "cls" and "sep" are each a token and its id.
Dim id_in_pair(const Settings& step, const char* key) {
  const Json& pair = step.at(key);
  step.expect(pair.is_array() && pair.size() == 2, key, "which is not a token and its id");
  return as_id(pair[1], step, key);
}

/// [CLS] A [SEP] B [SEP], where the last two are of type 1.
void add_bert_processor(const Settings& step, TemplateDraft& draft) {
  const Dim cls = id_in_pair(step, "cls");
  const Dim sep = id_in_pair(step, "sep");
  for (Parts* parts : {&draft.single, &draft.pair}) {
    for (Template& part : *parts) {
      const bool is_first = &part == parts->data();
      if (is_first) part.insert(part.begin(), {.id = cls});
      part.push_back({.id = sep, .type = is_first ? 0 : 1});
    }
  }
}

/// <s> A </s> </s> B </s>, all of type 0.
void add_roberta_processor(const Settings& step, TemplateDraft& draft) {
  const Dim cls = id_in_pair(step, "cls");
  const Dim sep = id_in_pair(step, "sep");
  for (Parts* parts : {&draft.single, &draft.pair}) {
    for (Template& part : *parts) {
      part.insert(part.begin(), {.id = &part == parts->data() ? cls : sep});
      part.push_back({.id = sep});
      set_type(part, 0);
    }
  }
  add_trim(step, draft);
}

/// Fills the template at `key` with `texts`. Throws unless it has each of them once.
Parts filled_template(const Settings& step, const char* key, const Parts& texts) {
  Parts parts;
  std::vector<int> uses(texts.size());
  std::size_t ids_on_this_side = 0;
  for (const Settings& piece : step.objects(key)) {
    const bool is_text = piece.has("Sequence");
    const Settings entry = piece.object(is_text ? "Sequence" : "SpecialToken");
    Template part;
    if (is_text) {
      const std::size_t text = texts.size() > 1 && entry.text("id") != "A" ? 1 : 0;
      if (++uses.at(text) > 1) break;
      part = texts[text];
      ids_on_this_side = 0;
    } else {
      const Settings token = step.object("special_tokens").object(entry.text("id"));
      token.require_keys({"ids"});
      for (const Dim id : token.ids("ids")) part.push_back({.id = id});
      ids_on_this_side += part.size();
      if (ids_on_this_side > most_ids_on_a_side) step.unsupported(key, "1024 ids on each side");
    }
    set_type(part, entry.size("type_id", 0, 0));
    if (!part.empty()) parts.push_back(std::move(part));
  }
  if (uses != std::vector<int>(texts.size(), 1)) {
    step.unsupported(key, "a template that has the text once");
  }
  return parts;
}

void add_template(const Settings& step, TemplateDraft& draft) {
  draft.single = filled_template(step, "single", draft.single);
  if (draft.pair.empty()) return;
  try {
    draft.pair = filled_template(step, "pair", draft.pair);
  } catch (const Error&) {
    // Files that are meant for single texts leave this template out, or wrong.
    draft.pair.clear();
  }
}

using PostProcessorRow = StageRow<void(const Settings&, TemplateDraft&)>;

constexpr std::array post_processor_rows{
    PostProcessorRow{"BertProcessing", add_bert_processor},
    PostProcessorRow{"ByteLevel", add_trim},
    PostProcessorRow{"RobertaProcessing", add_roberta_processor},
    PostProcessorRow{"TemplateProcessing", add_template},
};

}  // namespace

Around PostProcessor::around() const {
  Around ids;
  std::vector<Dim>* side = &ids.before;
  for (const Slot& slot : single) {
    if (slot.text) {
      side = &ids.after;
    } else {
      side->push_back(slot.id);
    }
  }
  return ids;
}

PostProcessor read_post_processor(const Settings& document) {
  TemplateDraft draft;
  for (const Settings& step : steps_of(document, "post_processor", "processors")) {
    const PostProcessorRow& row = row_of(post_processor_rows, step);
    // No model has such a sequence, and `tokenizers` would frame each token of the template anew.
    if (draft.single.size() > 1 && row.type != "ByteLevel") {
      step.unsupported("type", "only ByteLevel after a template");
    }
    row.read(step, draft);
  }
  return {joined(draft.single), joined(draft.pair), std::move(draft.trims)};
}

}  // namespace reel::detail
