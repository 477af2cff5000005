#include "reel/nn/generate.hpp"

#include "generate/job.hpp"
#include "generate/run_to_end.hpp"
#include "generate/sources.hpp"
#include "layers/checks.hpp"

namespace reel::nn {

using namespace detail;

namespace {

/// All prompts call the caller's own function, which may keep state.
template <class Function>
Function referring_to(const Function& function) {
  return function ? Function(std::cref(function)) : Function();
}

/// `shared` has the tokenizer and its options, if any.
std::vector<Continuation> continue_prompts(Key key, const LanguageModel& model,
                                           const Sequences& prompts, const GenerateOptions& options,
                                           Request shared) {
  shared.options = options;
  shared.options.on_token = referring_to(options.on_token);
  check_generate_options(shared.options, model.options().vocab, model.options().max_length);
  require(!options.start_token, "start_token would be ignored, as only a Transformer takes one");
  check_prompts(prompts, model.options().vocab);
  Engine engine(model, {.max_running = 256, .kept_texts = 0});
  for (Dim i = 0; i < std::ssize(prompts); ++i) {
    shared.prompt = prompts[i];
    // A key for each prompt, so that its tokens do not depend on the others.
    shared.key = key.fold(i);
    engine.add(shared);
  }
  std::vector<Continuation> continuations;
  for (Event& event : run_to_end(engine)) continuations.push_back(std::move(*event.result));
  return continuations;
}

std::vector<Continuation> follow_sources(Key key, const Transformer& model,
                                         const Sequences& sources, const GenerateOptions& options,
                                         Request shared) {
  constexpr std::size_t longest_source = 65'536;
  check_generate_options(options, model.options().vocab, model.options().max_length);
  require(options.start_token.has_value(), "a Transformer needs a start_token");
  shared.prompt = {*options.start_token};
  check_tokens("start_token", shared.prompt, model.options().vocab);
  for (std::size_t i = 0; i < sources.size(); ++i) {
    require(sources[i].size() <= longest_source, "source {} has {} tokens, over the limit of {}", i,
            sources[i].size(), longest_source);
  }
  shared.options = options;
  shared.options.on_token = referring_to(options.on_token);
  const auto request = [&](Dim i) {
    shared.key = key.fold(i);
    return shared;
  };
  std::vector<Continuation> outputs;
  for (Event& event :
       run_sources(model, sources, 32, options.beams ? options.beams->beam : 1, request)) {
    outputs.push_back(std::move(*event.result));
  }
  return outputs;
}

}  // namespace

std::vector<Continuation> generate(Key key, const LanguageModel& model, const Sequences& prompts,
                                   const GenerateOptions& options, Where where) {
  const Frame frame("generate", where);
  return continue_prompts(key, model, prompts, options, {});
}

std::vector<Continuation> generate(Key key, const LanguageModel& model, const Tokenizer& tokenizer,
                                   const std::vector<std::string>& prompts,
                                   const GenerateOptions& options, const TextOptions& text_options,
                                   Where where) {
  const Frame frame("generate", where);
  check_stop_strings(tokenizer, text_options.stop_strings);
  Sequences ids;
  for (const std::string& prompt : prompts) {
    ids.push_back(encoded(tokenizer, "prompt", ids.size(), prompt, text_options.encode));
  }
  Request shared{.tokenizer = tokenizer, .text = text_options};
  shared.text.on_text = referring_to(text_options.on_text);
  return continue_prompts(key, model, ids, options, std::move(shared));
}

std::vector<Continuation> generate(Key key, const Transformer& model, const Sequences& sources,
                                   const GenerateOptions& options, Where where) {
  const Frame frame("generate", where);
  return follow_sources(key, model, sources, options, {});
}

std::vector<Continuation> generate(Key key, const Transformer& model, const Tokenizer& tokenizer,
                                   const std::vector<std::string>& sources,
                                   const GenerateOptions& options, const TextOptions& text_options,
                                   Where where) {
  const Frame frame("generate", where);
  check_stop_strings(tokenizer, text_options.stop_strings);
  const Dim max_length = model.options().max_length;
  Sequences ids;
  std::vector<Dim> dropped;
  for (const std::string& source : sources) {
    Tokens& own =
        ids.emplace_back(encoded(tokenizer, "source", ids.size(), source, text_options.encode));
    dropped.push_back(max_length > 0 ? std::max<Dim>(std::ssize(own) - max_length, 0) : 0);
    if (dropped.back() == 0) continue;
    own = tokenizer
              .tokenize({source}, {.max_length = max_length,
                                   .match_special = text_options.encode.match_special,
                                   .add_special = text_options.encode.add_special})
              .ids;
  }
  Request shared{.tokenizer = tokenizer, .text = text_options};
  shared.text.on_text = referring_to(text_options.on_text);
  shared.text.continues_prompt = false;
  std::vector<Continuation> outputs = follow_sources(key, model, ids, options, std::move(shared));
  for (std::size_t i = 0; i < outputs.size(); ++i) outputs[i].dropped_from_prompt = dropped[i];
  return outputs;
}

}  // namespace reel::nn
