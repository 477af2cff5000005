#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "reel/nn/generate.hpp"
#include "reel/nn/speech_transformer.hpp"
#include "reel/nn/transformer.hpp"

namespace reel::nn {

struct EngineOptions {
  /// The most memory for keys and values, or 0 for no limit. Within it, requests wait for room, and
  /// the newest may have to give up theirs and be read again, which changes no token.
  Dim cache_bytes = 0;
  /// f16 or bf16 halve that memory. The default is the dtype of the model's activations.
  std::optional<DType> cache_dtype{};
  /// The most tokens of prompts that one step reads, beside those that are being decoded.
  Dim step_tokens = 256;
  /// The most texts in a step. Further requests wait, in the order of their coming.
  Dim max_running = 64;
  /// The keys and values of so many finished texts are kept while there is room, for later prompts
  /// that start alike.
  Dim kept_texts = 8;
  /// A request's logits have the same bits whatever shares its steps and whether or not its start
  /// was cached. It is slower, and is what a BatchInvariant around the steps does too. Quantized
  /// weights have that anyway.
  bool reproducible = false;
};

struct Request {
  std::vector<Dim> prompt{};
  /// The callbacks get the request's number as the prompt's.
  GenerateOptions options{};
  /// Its token i is drawn with `key.fold(i)`.
  Key key{0};
  /// With a tokenizer, events bring text too, as `text` says.
  std::optional<Tokenizer> tokenizer{};
  TextOptions text{};
  /// [length, dim]: the encoder's output, for a decoder with cross-attention.
  Tensor context{};
};

/// What a request gained in one step.
struct Event {
  Dim request = 0;
  std::vector<Dim> tokens{};
  /// Whole characters. What may become a stop string is held back until it cannot.
  std::string text{};
  /// One for each token, if the options ask for them.
  std::vector<StepScores> log_probabilities{};
  /// The whole of it, once the request has left the engine.
  std::optional<Continuation> result{};
  /// With the result of a beam search: its hypotheses, best first.
  Hypotheses hypotheses{};
  /// With a result that is cancelled: why the request failed, if it did. The others go on.
  std::string error{};
};

struct EngineStats {
  /// The requests that have not ended.
  Dim requests = 0;
  /// The memory that the cache has taken, and the part of it that texts fill, kept ones too.
  Dim cache_bytes = 0;
  Dim used_bytes = 0;
  /// Since the start: the tokens that the model has read, and those of prompts that it did not have
  /// to.
  Dim read_tokens = 0;
  Dim reused_tokens = 0;
};

/// Maps ids [1, n] to the logits [1, k, vocab] of the tokens `inputs.rows`. It hands `inputs` to
/// its Decoder, or `inputs.paged` to its attention.
using StepFunction = std::function<Tensor(const Tensor& ids, const StackInputs& inputs)>;

/// Continuous batching over a paged KV cache. Add requests, and step it:
///
///   nn::Engine engine(model);
///   engine.add({.prompt = ids, .options = {.max_tokens = 50}});
///   while (!engine.is_idle()) {
///     for (const nn::Event& event : engine.step()) show(event.request, event.tokens);
///   }
///
/// It is for one thread at a time, and several may share a model, which must outlive them. What was
/// cached under other weights or another adapter is not used for a new request.
class Engine {
 public:
  explicit Engine(const LanguageModel& model, const EngineOptions& options = {}, Where where = {});
  /// A request's prompt is the decoder's start, and its context comes from `model.encode`.
  explicit Engine(const Transformer& model, const EngineOptions& options = {}, Where where = {});
  explicit Engine(const SpeechTransformer& model, const EngineOptions& options = {},
                  Where where = {});
  /// For a model of your own. The first request calls `step` once on one token, to see its layers.
  Engine(StepFunction step, const Module& model, const EngineOptions& options = {},
         Where where = {});
  // The engine keeps a reference to its model.
  explicit Engine(const LanguageModel&&, const EngineOptions& = {}) = delete;
  explicit Engine(const Transformer&&, const EngineOptions& = {}) = delete;
  explicit Engine(const SpeechTransformer&&, const EngineOptions& = {}) = delete;
  Engine(StepFunction, const Module&&, const EngineOptions& = {}) = delete;

  Engine(Engine&&) noexcept;
  Engine& operator=(Engine&&) noexcept;
  ~Engine();

  /// Returns the request's number, which counts from 0. Throws, and adds nothing, if it is
  /// malformed or could outgrow the cache even alone.
  Dim add(Request request, Where where = {});
  /// The next step gives its result. A request that has ended is passed over.
  void cancel(Dim request, Where where = {});

  /// Runs the model once: on the newest token of each running request, and on the next part of the
  /// prompts. An exception from the model or from a callback passes through, and no token is lost.
  std::vector<Event> step(Where where = {});
  /// Whether every request has given its result.
  bool is_idle() const;
  EngineStats stats() const;

 private:
  class State;
  State& state() const;

  std::unique_ptr<State> state_;
};

}  // namespace reel::nn
