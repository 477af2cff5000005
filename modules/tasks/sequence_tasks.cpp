// The tasks with one result for a whole text or image: embedding, search, classification and
// reranking.
#include <algorithm>

#include "core/require.hpp"
#include "reel/modes.hpp"
#include "reel/nn/tasks.hpp"
#include "reel/ops/activations.hpp"
#include "reel/ops/arithmetic.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/factories.hpp"
#include "reel/ops/math.hpp"
#include "reel/ops/ranking.hpp"
#include "reel/ops/reductions.hpp"
#include "reel/ops/similarity.hpp"
#include "reel/ops/views.hpp"
#include "tasks/inputs.hpp"

namespace reel::nn {

using reel::detail::InputEncoder;
using reel::detail::InputWindow;
using reel::detail::require;
using reel::detail::require_task;

namespace {

/// The head's output, as [count, width].
Tensor sequence_outputs(const TextModel& model, Dim count, const InputOptions& options,
                        const std::function<EncodedText(const InputEncoder&, Dim)>& encode) {
  const InputEncoder inputs(model, options);
  Tensor all = zeros({count, model.network().output_dim()}, model.network().scope().options());
  reel::detail::run_in_batches(
      model, count, options.batch_tokens, inputs.unpooled(),
      [&](Dim i) { return std::vector{encode(inputs, i)}; },
      [&](std::span<const InputWindow> batch, const Tensor& output) {
        assign(slice(all, 0, batch.front().input, batch.back().input + 1), output);
      });
  return all;
}

Tensor sequence_outputs(const TextModel& model, const std::vector<std::string>& texts,
                        const InputOptions& options) {
  return sequence_outputs(
      model, std::ssize(texts), options,
      [&](const InputEncoder& inputs, Dim i) { return inputs.encode(texts, i); });
}

Tensor scores_of_logits(const Head& head, const Tensor& logits) {
  if (head.problem == Problem::multi_label) return sigmoid(logits);
  if (head.problem == Problem::regression) return logits;
  return head.labels.size() == 1 ? sigmoid(logits) : softmax(logits);
}

std::vector<Classification> classifications(const Head& head, const Tensor& logits) {
  const std::vector<double> all = scores_of_logits(head, logits).to_vector<double>();
  std::vector<Classification> results;
  for (auto row = all.begin(); row != all.end(); row += std::ssize(head.labels)) {
    const auto best = std::max_element(row, row + std::ssize(head.labels));
    Classification result{head.labels[best - row], *best, {row, row + std::ssize(head.labels)}};
    for (Dim i = 0; head.problem == Problem::multi_label && i < std::ssize(head.labels); ++i) {
      if (row[i] > 0.5) result.labels.push_back(head.labels[i]);
    }
    results.push_back(std::move(result));
  }
  return results;
}

/// The head's output, as [count, width].
Tensor image_outputs(const ImageEncoder& model, const Tensor& images) {
  constexpr Dim batch = 8;
  require(images.rank() == 4, "the images must be [count, channels, height, width], not {}",
          images.shape());
  const NoGrad no_grad;
  const BatchInvariant invariant;
  Tensor all = zeros({images.size(0), model.output_dim()}, model.scope().options());
  for (Dim first = 0; first < images.size(0); first += batch) {
    assign(
        slice(all, 0, first, first + batch),
        model(to_device(slice(images, 0, first, first + batch), all.device()), Pass::inference()));
  }
  return all;
}

/// Of each of rows [count, width] to the query [1, width]. More is nearer.
Tensor similarity_by(const std::string& measure, const Tensor& rows, const Tensor& query) {
  if (measure == "dot") return sum(rows * query, -1);
  if (measure == "euclidean") return -sqrt(sum(square(rows - query), -1));
  if (measure == "manhattan") return -sum(abs(rows - query), -1);
  return cosine_similarity(rows, query);
}

std::vector<Hit> best_hits(const Tensor& scores, Dim count) {
  if (scores.numel() == 0) return {};
  const TopK best = topk(scores, std::min(count, scores.numel()));
  const std::vector<double> values = best.values.to_vector<double>();
  std::vector<Hit> hits;
  for (const Dim index : best.indices.to_vector<Dim>()) {
    hits.push_back({index, values[hits.size()]});
  }
  return hits;
}

}  // namespace

Tensor embed(const TextModel& model, const std::vector<std::string>& texts,
             const InputOptions& options, Where where) {
  const Frame frame("embed", where);
  require_task(model, Task::embed);
  return sequence_outputs(model, texts, options);
}

std::vector<Hit> search(const TextModel& model, const std::string& query, const Tensor& embeddings,
                        Dim count, const InputOptions& options, Where where) {
  const Frame frame("search", where);
  require(count > 0, "the count must be positive, not {}", count);
  InputOptions for_query = options;
  if (options.prompt.empty() && options.prefix.empty()) for_query.prompt = "query";
  const Tensor wanted = embed(model, {query}, for_query);
  require(embeddings.rank() == 2 && embeddings.size(1) == wanted.size(1),
          "the embeddings {} must be [documents, {}], as this model makes them", embeddings.shape(),
          wanted.size(1));
  const NoGrad no_grad;
  constexpr Dim block = 1024;
  const Tensor scores = zeros({embeddings.size(0)}, wanted.options());
  for (Dim first = 0; first < embeddings.size(0); first += block) {
    const Tensor rows = cast(slice(embeddings, 0, first, first + block), wanted.dtype());
    assign(slice(scores, 0, first, first + block),
           similarity_by(model.settings().similarity, rows, wanted));
  }
  return best_hits(scores, count);
}

std::vector<Classification> classify(const TextModel& model, const std::vector<std::string>& texts,
                                     const InputOptions& options, Where where) {
  const Frame frame("classify", where);
  require_task(model, Task::classify);
  return classifications(model.head(), sequence_outputs(model, texts, options));
}

Tensor embed(const ImageEncoder& model, const Tensor& images, Where where) {
  const Frame frame("embed", where);
  require(model.options().head.task == Task::embed,
          "the model classifies; load it with .head = nn::Head{{nn::Task::embed}}");
  return image_outputs(model, images);
}

std::vector<Classification> classify(const ImageEncoder& model, const Tensor& images, Where where) {
  const Frame frame("classify", where);
  require(model.options().head.task == Task::classify,
          "the model has no head that classifies; fine-tune it first, or choose another");
  return classifications(model.options().head, image_outputs(model, images));
}

std::vector<Hit> rerank(const TextModel& model, const std::string& query,
                        const std::vector<std::string>& documents, const InputOptions& options,
                        Where where) {
  const Frame frame("rerank", where);
  require_task(model, Task::classify);
  require(model.head().labels.size() <= 2,
          "a reranker has one score, or two labels of which the second means relevant, but this "
          "model has {} labels",
          model.head().labels.size());
  require(options.pairs.empty(), "the query is paired with each document, so give no pairs");
  const Tensor logits = sequence_outputs(
      model, std::ssize(documents), options,
      [&](const InputEncoder& inputs, Dim i) { return inputs.encode(i, query, &documents[i]); });
  const Tensor scores = logits.size(1) == 1 ? activate(logits, model.settings().score_activation)
                                            : scores_of_logits(model.head(), logits);
  return best_hits(select(scores, 1, -1), std::ssize(documents));
}

}  // namespace reel::nn
