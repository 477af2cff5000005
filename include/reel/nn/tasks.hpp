#pragma once

#include <string>
#include <vector>

#include "reel/nn/text_model.hpp"

// Texts in, results out, with one result for each text and in their order. An empty text is read as
// it is. Working memory does not grow with the number of texts, and nothing is recorded on the
// tape. Each function throws unless the model has the head for its task.
namespace reel::nn {

/// [texts, width]. A text longer than the model loses its end.
Tensor embed(const TextModel& model, const std::vector<std::string>& texts,
             const InputOptions& options = {}, Where where = {});

struct Classification {
  /// The label with the highest score.
  std::string label{};
  /// Its probability, or the number that a regression predicts.
  double score = 0;
  /// Those of all the head's labels, in their order.
  std::vector<double> scores{};
  /// For a multi-label head, the labels whose probability is over a half.
  std::vector<std::string> labels{};
};

/// A text longer than the model loses its end.
std::vector<Classification> classify(const TextModel& model, const std::vector<std::string>& texts,
                                     const InputOptions& options = {}, Where where = {});

/// The same for images [count, channels, height, width], such as those of media::ImageProcessor.
Tensor embed(const ImageEncoder& model, const Tensor& images, Where where = {});
std::vector<Classification> classify(const ImageEncoder& model, const Tensor& images,
                                     Where where = {});

/// A stretch of a text, from its byte `begin` up to its byte `end`.
struct TextSpan {
  std::string text{};
  Dim begin = 0;
  Dim end = 0;
  /// An entity's mean probability over its words, or an answer's probability.
  double score = 0;
  /// An entity's type, such as "PER".
  std::string label{};
};

/// Each text's entities. A word has its first token's tag, and words join as in `entity_f1`. A long
/// text is read whole, in windows that overlap.
std::vector<std::vector<TextSpan>> tag(const TextModel& model,
                                       const std::vector<std::string>& texts,
                                       const InputOptions& options = {}, Where where = {});

/// The tag of each word, for sentences that are cut into words. One that has no token is "O".
std::vector<std::vector<std::string>> tag_words(
    const TextModel& model, const std::vector<std::vector<std::string>>& sentences,
    const InputOptions& options = {}, Where where = {});

struct AnswerOptions {
  Dim max_answer_tokens = 30;
  /// Lets a model that was trained as on SQuAD 2 give an empty answer.
  bool allow_none = false;
  /// Its `max_length` is at most 384 by default, and `on_cut` is for questions.
  InputOptions input{};
};

/// The stretch of each context that best answers its question. A long context is read whole, in
/// windows that overlap. A question keeps 64 tokens at most. An empty context gives an empty
/// answer.
std::vector<TextSpan> answer(const TextModel& model, const std::vector<std::string>& questions,
                             const std::vector<std::string>& contexts,
                             const AnswerOptions& options = {}, Where where = {});

struct Hit {
  /// The document's place in what was searched.
  Dim index = 0;
  double score = 0;
};

/// All the documents, best first, by a cross-encoder's score for each with the query. Of equal
/// scores the earlier comes first.
std::vector<Hit> rerank(const TextModel& model, const std::string& query,
                        const std::vector<std::string>& documents, const InputOptions& options = {},
                        Where where = {});

/// The `count` rows of `embeddings` [documents, width] that are most like the query, best first, by
/// the folder's measure of similarity. The query gets the prompt "query", unless `options` has one.
std::vector<Hit> search(const TextModel& model, const std::string& query, const Tensor& embeddings,
                        Dim count = 10, const InputOptions& options = {}, Where where = {});

struct Filling {
  std::string text{};
  Dim id = 0;
  double score = 0;
};

/// For each of a text's mask tokens, such as [MASK], the `count` likeliest tokens, best first.
/// Throws if the text has none, or is longer than the model.
std::vector<std::vector<Filling>> fill_mask(const TextModel& model, const std::string& text,
                                            Dim count = 5, Where where = {});

}  // namespace reel::nn
