#include "generate/continue_prompts.hpp"
#include "layers/checks.hpp"

namespace reel::nn {

using namespace detail;

namespace {

/// Where the first stop string in `text` starts, or npos.
std::size_t first_stop(std::string_view text, const std::vector<std::string>& stops) {
  std::size_t first = std::string_view::npos;
  for (const std::string& stop : stops) first = std::min(first, text.find(stop));
  return first;
}

/// Where the longest end of `text` starts that more text could make a stop string.
std::size_t first_possible_stop(std::string_view text, const std::vector<std::string>& stops) {
  for (std::size_t at = 0; at < text.size(); ++at) {
    for (const std::string& stop : stops) {
      if (stop.starts_with(text.substr(at))) return at;
    }
  }
  return text.size();
}

/// Turns one continuation's tokens into its text, and hands that on as it becomes certain.
class Writer {
 public:
  Writer(const Tokenizer& tokenizer, const Tokens& prompt, Dim index, const TextOptions& options)
      : options_(options), index_(index), stream_(tokenizer, options.decode) {
    // A token's text may depend on whether it starts the whole text.
    for (const Dim token : prompt) stream_.push(token);
  }

  std::optional<Ending> push(Dim token) {
    try {
      held_ += stream_.push(token);
    } catch (const Error&) {
      // A model's table may have rows past the tokenizer's ids, or in a gap between them.
      return std::nullopt;
    }
    release(first_possible_stop(held_, options_.stop_strings));
    return ending_;
  }

  void finish(Continuation& continuation) {
    if (!ending_) {
      held_ += stream_.finish();
      release(held_.size());
    }
    continuation.text = std::move(text_);
    if (ending_ == Ending::stop_string) continuation.ending = *ending_;
  }

 private:
  /// Hands on what comes before a stop string, or without one the first `certain` bytes.
  void release(std::size_t certain) {
    const std::size_t stop = first_stop(held_, options_.stop_strings);
    const std::string piece = held_.substr(0, stop != std::string::npos ? stop : certain);
    held_.erase(0, piece.size());
    text_ += piece;
    if (!piece.empty() && options_.on_text && !options_.on_text(index_, piece)) {
      ending_ = Ending::cancelled;
    }
    if (stop != std::string::npos) ending_ = Ending::stop_string;
  }

  const TextOptions& options_;
  Dim index_;
  TextStream stream_;
  std::string text_;
  std::string held_;
  std::optional<Ending> ending_;
};

/// `encode`, with an error that says which text it is about.
Tokens encoded(const Tokenizer& tokenizer, const char* kind, std::size_t index,
               const std::string& text, const EncodeOptions& options) {
  try {
    return tokenizer.encode(text, options);
  } catch (const Error& error) {
    fail(fmt::format("{} {}: {}", kind, index, error.reason()));
  }
}

}  // namespace

std::vector<Continuation> generate(Key key, const LanguageModel& model, const Tokenizer& tokenizer,
                                   const std::vector<std::string>& prompts,
                                   const GenerateOptions& options, const TextOptions& text_options,
                                   Where where) {
  const Frame frame("generate", where);
  for (std::size_t i = 0; i < text_options.stop_strings.size(); ++i) {
    require(!text_options.stop_strings[i].empty(), "stop string {} is empty", i);
    // One that is not UTF-8 could cut a character in two.
    encoded(tokenizer, "stop string", i, text_options.stop_strings[i], {});
  }
  std::vector<Tokens> ids;
  std::vector<Writer> writers;
  for (std::size_t i = 0; i < prompts.size(); ++i) {
    ids.push_back(encoded(tokenizer, "prompt", i, prompts[i], text_options.encode));
    writers.emplace_back(tokenizer, ids.back(), i, text_options);
  }
  const auto on_token = [&](Dim prompt, Dim token) { return writers[prompt].push(token); };
  const auto on_end = [&](Dim prompt, Continuation& result) { writers[prompt].finish(result); };
  return continue_prompts(key, model, ids, options, {on_token, on_end});
}

}  // namespace reel::nn
