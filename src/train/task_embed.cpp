// Sentence embeddings. Pairs with scores get the cosine loss. Other pairs get the contrastive one,
// and so do labelled texts, each paired with another of its label.
#include <algorithm>
#include <limits>

#include "core/require.hpp"
#include "reel/nn/tasks.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/factories.hpp"
#include "reel/ops/logic.hpp"
#include "reel/ops/products.hpp"
#include "reel/ops/random.hpp"
#include "reel/ops/ranking.hpp"
#include "reel/ops/similarity.hpp"
#include "reel/ops/views.hpp"
#include "reel/text/scores.hpp"
#include "tasks/inputs.hpp"
#include "train/labels.hpp"
#include "train/table_cells.hpp"

namespace reel::detail {
namespace {

TextData read_pairs(const std::string& path, const train::TextColumns& columns,
                    std::optional<nn::Problem> /*problem*/) {
  const TextTable found = read_text_table(path, columns, Needs::pair_or_label);
  require(found.columns.labels.size() <= 1, "embeddings take one column of scores or labels");
  const bool has_pairs = !found.columns.pair.empty();
  const bool has_scores = has_pairs && !found.columns.labels.empty();
  // In the usual data of this kind, the lowest number stands for entailment.
  require(!has_scores || !columns.labels.empty() || folded(found.columns.text) != "premise" ||
              folded(found.columns.labels[0]) != "label",
          "'{}' has premises with labels, which are classes and not scores; if higher does mean "
          "more alike, give --label-column",
          path);
  TextData data =
      labelled_rows(found, has_pairs ? nn::Problem::regression : nn::Problem::single_label);
  if (has_scores) data.description += ", as scores in which higher is more alike";
  return data;
}

/// Scored pairs are symmetric. Of other pairs, the first is a query and the rest are documents.
nn::InputOptions for_side(nn::InputOptions input, const TextData& data, std::size_t place) {
  const bool is_retrieval = data.rows[0].texts.size() > 1 && data.rows[0].numbers.empty();
  if (is_retrieval && input.prompt.empty() && input.prefix.empty()) {
    input.prompt = place == 0 ? "query" : "document";
  }
  return input;
}

/// Scores within the range of a cosine stay. Others, such as 0 to 5, are mapped onto 0 to 1.
void scale_to_cosines(std::vector<TaskExample>& examples) {
  const auto [least, most] = std::minmax_element(
      examples.begin(), examples.end(), [](auto& a, auto& b) { return a.numbers < b.numbers; });
  const double low = least->numbers[0];
  const double high = most->numbers[0];
  if (low >= -1 && high <= 1) return;
  for (TaskExample& example : examples) {
    example.numbers[0] = high > low ? (example.numbers[0] - low) / (high - low) : 1;
  }
}

/// Examples of one group are no negatives for each other. They share their label or their pair.
/// The examples are sorted by group, and each one's classes are its group's start and end.
std::vector<TaskExample> grouped(std::vector<TaskExample> examples, const TextData& data) {
  std::map<std::string_view, std::vector<std::size_t>> groups;
  for (std::size_t i = 0; i < examples.size(); ++i) {
    const TextRow& row = data.rows[i];
    groups[row.labels.empty() ? row.texts[1] : row.labels[0]].push_back(i);
  }
  require(groups.size() > 1 || examples[0].inputs.size() > 2,
          "'{}' has only one pair or label, and so nothing to tell it from", data.path);
  std::vector<TaskExample> sorted;
  for (const auto& group : groups) {
    const Dim start = std::ssize(sorted);
    for (const std::size_t i : group.second) {
      examples[i].classes = {start, start + std::ssize(group.second)};
      sorted.push_back(std::move(examples[i]));
    }
  }
  return sorted;
}

std::vector<TaskExample> encode_pairs(const nn::TextModel& model, const TextData& data,
                                      const nn::InputOptions& input) {
  std::vector<TaskExample> examples(data.rows.size());
  for (std::size_t place = 0; place < data.rows[0].texts.size(); ++place) {
    const nn::InputOptions side = for_side(input, data, place);
    const InputEncoder inputs(model, side);
    for (Dim i = 0; i < std::ssize(examples); ++i) {
      examples[i].inputs.push_back(inputs.encode(i, data.rows[i].texts[place]));
      examples[i].unpooled.push_back(inputs.unpooled());
      examples[i].numbers = data.rows[i].numbers;
    }
  }
  if (data.rows[0].numbers.empty()) return grouped(std::move(examples), data);
  scale_to_cosines(examples);
  return examples;
}

/// For each row, another of its group, or itself if it is alone there.
std::vector<Dim> partners_of(const TaskBatch& batch) {
  std::vector<Dim> partners;
  for (const Dim row : batch.rows) {
    const Dim start = batch.examples[row].classes[0];
    const Dim size = batch.examples[row].classes[1] - start;
    const Dim ahead = randint(batch.key.fold(row), {}, 1, std::max<Dim>(size, 2)).item<Dim>();
    partners.push_back(start + (row - start + ahead) % size);
  }
  return partners;
}

Tensor embedding_loss(const TaskBatch& batch) {
  const nn::TextEncoder& encoder = batch.model.network();
  const TaskExample& first = batch.examples[0];
  const Dim count = std::ssize(batch.rows);
  // All sides run as one batch.
  nn::PackedTokens tokens;
  for (std::size_t place = 0; place < first.inputs.size(); ++place) {
    for (const Dim row : batch.rows) batch.examples[row].add_to(tokens, place);
  }
  if (first.inputs.size() == 1) {
    for (const Dim row : partners_of(batch)) batch.examples[row].add_to(tokens, 0);
  }
  const Tensor all = encoder(tokens, batch.pass);
  const Tensor anchors = slice(all, 0, 0, count);
  const Tensor others = slice(all, 0, count, all.size(0));
  if (!first.numbers.empty()) {
    return cosine_loss(anchors, slice(others, 0, 0, count), batch.numbers());
  }

  std::vector<bool> is_negative;
  for (const Dim row : batch.rows) {
    for (Dim other = 0; other < others.size(0); ++other) {
      is_negative.push_back(other >= count || batch.examples[row].classes !=
                                                  batch.examples[batch.rows[other]].classes);
    }
  }
  const Tensor mask = to_device(from_values(is_negative, {count, -1}), all.device());
  return contrastive_loss(anchors, others, {.mask = mask});
}

/// For each query, the nearest candidate. With `skips_own`, never the one at its own place.
std::vector<Dim> nearest_rows(const Tensor& queries, const Tensor& candidates, bool skips_own) {
  constexpr Dim block = 256;
  const Tensor directions = normalize(candidates);
  const Tensor places = arange(0, candidates.size(0), candidates.device());
  std::vector<Dim> nearest;
  for (Dim first = 0; first < queries.size(0); first += block) {
    Tensor scores = linear(slice(queries, 0, first, first + block), directions);
    if (skips_own) {
      scores = where(unsqueeze(slice(places, 0, first, first + block), 1) != places, scores,
                     -std::numeric_limits<double>::infinity());
    }
    for (const Dim place : argmax(scores).to_vector<Dim>()) nearest.push_back(place);
  }
  return nearest;
}

/// Scored pairs give Spearman's correlation. Otherwise accuracy is how often a text's nearest is
/// its own pair, or has its label.
train::Scores score_pairs(const nn::TextModel& model, const TextData& data,
                          const nn::InputOptions& input, std::ostream* /*warnings*/) {
  const bool has_pairs = data.rows[0].texts.size() > 1;
  const Tensor first = nn::embed(model, data.texts(0), for_side(input, data, 0));
  const Tensor second =
      has_pairs ? nn::embed(model, data.texts(1), for_side(input, data, 1)) : first;
  std::vector<double> scores;
  std::vector<std::string> truth;
  for (const TextRow& row : data.rows) {
    scores.insert(scores.end(), row.numbers.begin(), row.numbers.end());
    truth.push_back(has_pairs ? row.texts[1] : row.labels[0]);
  }
  if (!scores.empty()) {
    return {{"spearman", spearman(cosine_similarity(first, second).to_vector<double>(), scores)}};
  }
  std::vector<std::string> found;
  for (const Dim row : nearest_rows(first, second, !has_pairs)) found.push_back(truth[row]);
  return {{"accuracy", accuracy(found, truth)}};
}

}  // namespace

constinit const TaskRules embed_rules{
    .name = "embed",
    .read = read_pairs,
    .score = score_pairs,
    .encode = encode_pairs,
    .loss = embedding_loss,
    .defaults = {.epochs = 1, .batch = 32, .learning_rate = 2e-5, .least_batch = 16},
    .compares_examples = true};

}  // namespace reel::detail
