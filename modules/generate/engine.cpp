#include "reel/nn/engine.hpp"

#include <algorithm>
#include <utility>

#include "generate/scheduler.hpp"
#include "layers/checks.hpp"
#include "reel/autograd.hpp"
#include "reel/modes.hpp"
#include "reel/ops/factories.hpp"
#include "reel/weights.hpp"

namespace reel::nn {

using namespace detail;

class Engine::State {
 public:
  State(SteppedModel model, const EngineOptions& options)
      : model_(std::move(model)), options_(options) {
    require(model_.step != nullptr, "the step function is empty");
    require_positive({{"step_tokens", options.step_tokens}, {"max_running", options.max_running}});
    require_not_negative(
        {{"cache_bytes", options.cache_bytes}, {"kept_texts", options.kept_texts}});
    options_.step_tokens = std::min(options.step_tokens, Dim{1} << 30);
    const DType computed = model_.module->scope().options().dtype;
    const DType cached = options.cache_dtype.value_or(computed);
    require(cached == computed ||
                (computed == DType::f32 && (cached == DType::f16 || cached == DType::bf16)),
            "the cache of an {} model cannot be {}", computed, cached);
    require(cached != DType::f16 || !model_.has_large_keys,
            "xPos magnifies keys beyond the range of f16; cache them as bf16");
  }

  Dim add(Request request) {
    const NoGrad no_grad;
    require(!is_stepping_, "a callback cannot add a request; do that between steps");
    if (Tensor& context = request.context; context.defined()) {
      require(context.rank() == 2, "the context must be [length, dim], not {}", context.shape());
      context = detach(context);
    }
    follow_weights(request.context);
    require(request.context.defined() == (context_like_.defined()) &&
                (!context_like_.defined() || (request.context.size(1) == context_like_.size(1) &&
                                              request.context.dtype() == context_like_.dtype() &&
                                              request.context.device() == context_like_.device())),
            "every request needs a context like the first one's, or none if that had none");
    const bool may_share = !request.context.defined();
    std::list<Job>& jobs = scheduler_->jobs();
    Job& job = jobs.emplace_back(next_number_, std::move(request), facts_, model_.max_length);
    job.weights = may_share ? weights_ : -1;
    const Dim bytes = scheduler_->most_bytes(job);
    if (!job.has_ended() && options_.cache_bytes > 0 && bytes > options_.cache_bytes) {
      const Dim longest = job.longest();
      jobs.pop_back();
      reel::detail::refuse(
          "the request may need {} bytes of cache for {} tokens, over the engine's {}; lower "
          "max_tokens, or shorten the prompt",
          bytes, longest, options_.cache_bytes);
    }
    return next_number_++;
  }

  void cancel(Dim number) {
    require(number >= 0 && number < next_number_, "there is no request {}", number);
    cancelled_.push_back(number);
  }

  std::vector<Event> step() {
    require(!is_stepping_, "a callback cannot step the engine");
    if (!scheduler_) return {};
    const reel::detail::ModeGuard stepping(is_stepping_, true);
    const NoGrad no_grad;
    const std::vector<Dim> cancelled = std::exchange(cancelled_, {});
    for (Job& job : scheduler_->jobs()) {
      const std::atomic<bool>* flag = job.request().options.cancel;
      if ((flag != nullptr && *flag) || contains(cancelled, job.number()))
        job.end(Ending::cancelled);
    }
    collect_events();
    if (const std::vector<Work> plan = scheduler_->plan(); !plan.empty()) run(plan);
    collect_events();
    if (scheduler_->jobs().empty()) scheduler_->store().shrink();
    return std::exchange(events_, {});
  }

  EngineStats stats() {
    if (!scheduler_) return {};
    const Dim ended =
        std::ranges::count_if(events_, [](const Event& e) { return e.result.has_value(); });
    return {std::ssize(scheduler_->jobs()) + ended, scheduler_->store().held_bytes(),
            scheduler_->store().used_bytes(), read_tokens_, scheduler_->reused_tokens()};
  }

 private:
  /// Looks at the model anew if its weights or its adapters are not what they were.
  void follow_weights(const Tensor& context) {
    std::vector<Revision> now;
    for (const NamedTensor& entry : model_.module->state()) now.push_back(revision(entry.tensor));
    if (scheduler_ && now == revisions_) return;
    const ModelFacts facts = probe(model_, scheduler_ ? context_like_ : context);
    if (!scheduler_) {
      scheduler_.emplace(options_, facts, device_of(*model_.module));
      if (context.defined()) context_like_ = zeros({0, context.size(1)}, context.options());
    }
    require(facts.layers == scheduler_->store().layers(),
            "the model's layers have changed since the engine was made");
    scheduler_->forget_kept_texts();
    facts_ = facts;
    revisions_ = std::move(now);
    ++weights_;
  }

  void run(const std::vector<Work>& plan) {
    std::vector<StepPart> parts;
    std::vector<Chooser> choosers;
    for (const Work& work : plan) {
      for (const Row& row : work.job->rows) {
        const std::span<const Dim> text =
            work.with_guesses.empty() ? row.tokens : work.with_guesses;
        const Dim outputs = work.is_complete ? std::ssize(text) - std::ssize(row.tokens) + 1 : 0;
        parts.push_back({&row.cached, text.subspan(row.dropped + row.cached.length, work.count),
                         outputs, row.read_length, &work.job->request().context,
                         row.cached.length == 0});
        for (Dim i = 0; i < outputs; ++i) {
          choosers.push_back(work.job->chooser_for(text.first(row.tokens.size() + i)));
        }
      }
    }
    std::optional<BatchInvariant> invariant;
    if (options_.reproducible) invariant.emplace();
    const Tensor logits = run_step(model_, facts_, scheduler_->store(), parts);
    invariant.reset();
    const std::vector<Choice> choices =
        choosers.empty() ? std::vector<Choice>() : choose(logits, choosers);
    for (const StepPart& part : parts) read_tokens_ += std::ssize(part.tokens);

    std::span<const Choice> rest = choices;
    for (const Work& work : plan) {
      Row& row = work.job->rows[0];
      if (!work.is_complete) {
        scheduler_->store().settle(row.cached, row.cached.length + work.count);
        continue;
      }
      const std::span<const Dim> guesses =
          std::span(work.with_guesses)
              .subspan(std::min(row.tokens.size(), work.with_guesses.size()));
      const std::size_t count = work.job->rows.size() + guesses.size();
      work.job->advance(rest.first(count), guesses, scheduler_->store());
      rest = rest.subspan(count);
    }
  }

  void collect_events() {
    std::list<Job>& jobs = scheduler_->jobs();
    for (auto job = jobs.begin(); job != jobs.end();) {
      const bool has_ended = job->has_ended();
      if (std::optional<Event> event = job->take_event()) events_.push_back(std::move(*event));
      job = has_ended ? scheduler_->retire(job) : std::next(job);
    }
  }

  SteppedModel model_;
  EngineOptions options_;
  ModelFacts facts_;
  /// An empty context of the kind that the model takes, if it takes one.
  Tensor context_like_;
  std::vector<Revision> revisions_;
  /// This counts the changes of the weights.
  Dim weights_ = 0;
  /// It is made for the first request.
  std::optional<Scheduler> scheduler_;
  std::vector<Dim> cancelled_;
  /// These wait here while a step that throws is repeated.
  std::vector<Event> events_;
  Dim next_number_ = 0;
  Dim read_tokens_ = 0;
  bool is_stepping_ = false;
};

Engine::Engine(const LanguageModel& model, const EngineOptions& options, Where where) {
  const Frame frame("Engine", where);
  const auto step = [&model](const Tensor& ids, const StackInputs& inputs) {
    return model(ids, Pass::inference(), inputs);
  };
  // A weight is held twice while its first product packs it. The largest goes first, while the
  // others may still be in their file.
  if (model.options().tie && is_quantized(model.parameters().at("tokens.weight").dtype())) {
    model.logits(zeros({1, model.options().decoder.dim}, {DType::f32, device_of(model)}),
                 Pass::inference());
  }
  state_ = std::make_unique<State>(
      SteppedModel{&model, step, model.options().max_length, 0,
                   model.options().decoder.position_variants.xpos_scale_base > 0},
      options);
}

namespace {

SteppedModel decoder_of(const auto& model) {
  const auto step = [&model](const Tensor& ids, const StackInputs& inputs) {
    return model.decode(ids, Pass::inference(), inputs);
  };
  return {&model, step, model.options().max_length, 0,
          model.options().stack.position_variants.xpos_scale_base > 0};
}

}  // namespace

Engine::Engine(const Transformer& model, const EngineOptions& options, Where where) {
  const Frame frame("Engine", where);
  state_ = std::make_unique<State>(decoder_of(model), options);
}

Engine::Engine(const SpeechTransformer& model, const EngineOptions& options, Where where) {
  const Frame frame("Engine", where);
  state_ = std::make_unique<State>(decoder_of(model), options);
}

Engine::Engine(StepFunction step, const Module& model, const EngineOptions& options, Where where) {
  const Frame frame("Engine", where);
  state_ = std::make_unique<State>(SteppedModel{&model, std::move(step)}, options);
}

Engine::Engine(Engine&&) noexcept = default;
Engine& Engine::operator=(Engine&&) noexcept = default;
Engine::~Engine() = default;

Engine::State& Engine::state() const {
  require(state_ != nullptr, "the Engine has been moved from");
  return *state_;
}

Dim Engine::add(Request request, Where where) {
  const Frame frame("Engine::add", where);
  return state().add(std::move(request));
}

void Engine::cancel(Dim request, Where where) {
  const Frame frame("Engine::cancel", where);
  state().cancel(request);
}

std::vector<Event> Engine::step(Where where) {
  const Frame frame("Engine::step", where);
  return state().step();
}

bool Engine::is_idle() const { return stats().requests == 0; }

EngineStats Engine::stats() const { return state().stats(); }

}  // namespace reel::nn
