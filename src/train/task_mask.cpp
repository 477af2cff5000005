// Masked language modelling, with BERT's recipe and new masks in each epoch.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/require.hpp"
#include "io/text.hpp"
#include "reel/modes.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/factories.hpp"
#include "reel/ops/losses.hpp"
#include "reel/ops/random.hpp"
#include "tasks/inputs.hpp"
#include "train/labels.hpp"
#include "train/table_cells.hpp"

namespace reel::detail {
namespace {

constexpr double masked_share = 0.15;

TextData read_plain(const std::string& path, const train::TextColumns& columns,
                    std::optional<nn::Problem> /*problem*/) {
  const std::string text = read_limited_text(path, {.bytes = largest_table_bytes});
  if (!columns.text.empty() || is_text_table(text, path)) {
    TextTable found = parse_text_table(text, path, columns, Needs::nothing);
    found.columns.labels.clear();
    return labelled_rows(found, std::nullopt);
  }
  TextData data{path, "a text on each line"};
  Dim number = 0;
  for (std::string& line : texts_on_lines(text, path)) {
    ++number;
    if (!trimmed(line).empty()) data.rows.push_back({number, {std::move(line)}});
  }
  require(!data.rows.empty(), "'{}' is empty", path);
  return data;
}

/// Each window of a long text is an example. Its classes are the places that may be masked.
std::vector<TaskExample> encode_plain(const nn::TextModel& model, const TextData& data,
                                      const nn::InputOptions& input) {
  require(model.tokenizer().mask_token().has_value(), "the tokenizer has no mask token");
  const InputEncoder inputs(model, input);
  std::vector<TaskExample> examples;
  const auto add = [&](const EncodedText& window) {
    TaskExample example{{{window.ids, window.types}}};
    for (Dim t = 0; t < std::ssize(window.ids); ++t) {
      if (!model.tokenizer().is_special(window.ids[t])) example.classes.push_back(t);
    }
    const auto places = static_cast<double>(example.classes.size());
    example.weight = std::max<Dim>(std::llround(masked_share * places), 1);
    if (places > 0) examples.push_back(std::move(example));
  };
  for (const TextRow& row : data.rows) {
    for (const std::string& text : row.texts) {
      for (const EncodedText& window : inputs.windows(text, 0)) add(window);
    }
  }
  return examples;
}

/// Of the chosen tokens, 80% are masked, 10% become random ones and 10% stay.
Tensor masked_loss(const TaskBatch& batch) {
  const nn::TextEncoder& encoder = batch.model.network();
  const Tokenizer& tokenizer = batch.model.tokenizer();
  const Dim vocab = std::min(tokenizer.size(), encoder.options().vocab);
  nn::PackedTokens tokens;
  std::vector<Dim> places;
  std::vector<Dim> targets;
  for (const Dim row : batch.rows) {
    const TaskExample& example = batch.examples[row];
    const Key key = batch.key.fold(row);
    const Shape count{example.weight};
    const auto order =
        permutation(key.fold("places"), std::ssize(example.classes)).to_vector<Dim>();
    const auto fates = randint(key.fold("fates"), count, 0, 10).to_vector<Dim>();
    const auto random = randint(key.fold("tokens"), count, 0, vocab).to_vector<Dim>();
    std::vector<Dim> ids = example.inputs[0].ids;
    for (Dim i = 0; i < example.weight; ++i) {
      const Dim place = example.classes[order[i]];
      places.push_back(std::ssize(tokens.ids()) + place);
      targets.push_back(ids[place]);
      if (fates[i] < 9) ids[place] = fates[i] < 8 ? *tokenizer.mask_token() : random[i];
    }
    tokens.add(ids);
  }
  const Tensor logits = encoder.at(tokens, places, batch.pass);
  return cross_entropy(logits, to_device(from_values(targets), logits.device()));
}

/// The masks are the same each time, so that scores can be compared.
train::Scores score_plain(const nn::TextModel& model, const TextData& data,
                          const nn::InputOptions& input, std::ostream* /*warnings*/) {
  const NoGrad no_grad;
  const std::vector<TaskExample> examples = encode_plain(model, data, input);
  require(!examples.empty(), "'{}' has no token to predict", data.path);
  std::vector<Dim> rows(examples.size());
  std::iota(rows.begin(), rows.end(), 0);
  double total = 0;
  double count = 0;
  for (const std::span<const Dim> part : split_by_tokens(examples, rows, input.batch_tokens)) {
    const TaskBatch batch{model, examples, part, nn::Pass::inference(), Key(0)};
    const auto weight = static_cast<double>(batch.weight());
    total += masked_loss(batch).item<double>() * weight;
    count += weight;
  }
  return {{"loss", total / count}};
}

}  // namespace

constinit const TaskRules mask_rules{.name = "mask",
                                     .read = read_plain,
                                     .score = score_plain,
                                     .encode = encode_plain,
                                     .loss = masked_loss,
                                     .defaults = {.epochs = 3, .batch = 32, .learning_rate = 5e-5}};

}  // namespace reel::detail
