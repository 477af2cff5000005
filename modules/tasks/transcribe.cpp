#include <algorithm>
#include <cmath>

#include "core/require.hpp"
#include "reel/modes.hpp"
#include "reel/nn/engine.hpp"
#include "reel/nn/speech_model.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/joining.hpp"
#include "reel/ops/views.hpp"
#include "tasks/timestamps.hpp"

namespace reel::nn {

using namespace detail;
using reel::detail::require;

namespace {

std::string without_outer_spaces(const std::string& text) {
  const std::size_t first = text.find_first_not_of(' ');
  if (first == std::string::npos) return "";
  return text.substr(first, text.find_last_not_of(' ') + 1 - first);
}

/// The tokens from the end token on are no text, and a tokenizer may lack the timestamps.
std::string spoken_text(const SpeechModel& model, std::vector<Dim> tokens) {
  const Dim limit = std::min(model.settings().end_token, model.tokenizer().size());
  std::erase_if(tokens, [&](Dim token) { return token >= limit; });
  return model.tokenizer().decode(tokens);
}

/// What each window asks of the engine, but for its context.
Request window_request(const SpeechModel& model, const TranscribeOptions& options,
                       const std::string& language, bool timestamps) {
  const bool translate = options.translate.value_or(model.settings().translate);
  Request request{
      .prompt = model.prompt(language, translate, timestamps),
      .options = options.generate ? *options.generate : model.pretrained().generate_options()};
  GenerateOptions& o = request.options;
  o.start_token.reset();
  o.max_tokens =
      std::min(o.max_tokens, model.network().options().max_length - std::ssize(request.prompt));
  o.max_length = 0;
  if (timestamps) o.processors.push_back(timestamp_rules(model.settings()));
  return request;
}

Continuation result_of(Engine& engine, Request request) {
  engine.add(std::move(request));
  while (true) {
    for (Event& event : engine.step()) {
      require(event.error.empty(), "{}", event.error);
      if (event.result) return std::move(*event.result);
    }
  }
}

std::string srt_time(double seconds) {
  const Dim ms = std::llround(std::max(seconds, 0.0) * 1000);
  return fmt::format("{:02}:{:02}:{:02},{:03}", ms / 3'600'000, ms / 60'000 % 60, ms / 1000 % 60,
                     ms % 1000);
}

}  // namespace

Transcript transcribe(const SpeechModel& model, const SoundSource& recording,
                      const TranscribeOptions& options, Where where) {
  const Frame frame("transcribe", where);
  const NoGrad no_grad;
  const SpeechTransformer& network = model.network();
  const Dim stamps = network.options().frames / 2;
  require(recording.read && recording.features && recording.rate > 0 && recording.window >= stamps,
          "the recording needs both of its functions, a rate and a window");
  const Dim per_stamp = recording.window / stamps;
  const auto seconds = [&](double samples) {
    return samples / static_cast<double>(recording.rate);
  };

  Transcript transcript{.language = model.settings().language};
  if (!options.language.empty()) transcript.language = model.language_code(options.language);
  // One sample more tells whether there is a second window.
  Tensor samples = recording.read(recording.window + 1);
  const bool timestamps = options.timestamps || samples.size(0) > recording.window;
  Engine engine(network, {.kept_texts = 0});
  Dim offset = 0;
  while (samples.size(0) > 0) {
    const Dim length = std::min(samples.size(0), recording.window);
    const Tensor features = unsqueeze(recording.features(slice(samples, 0, 0, length)), 0);
    const Tensor encoded =
        network.encode(to_device(features, network.scope().options().device), Pass::inference());
    if (transcript.language.empty()) transcript.language = model.detect_language(encoded);

    Request request = window_request(model, options, transcript.language, timestamps);
    request.key = options.key.fold(offset);
    request.context = squeeze(encoded, 0);
    const Continuation result = result_of(engine, std::move(request));
    if (result.ending == Ending::cancelled) break;

    const auto step = static_cast<double>(per_stamp);
    const double end = static_cast<double>(length) / step;
    WindowPhrases found = phrases_of(result.tokens, model.settings().no_timestamps + 1, end);
    for (Segment& segment : found.phrases) {
      for (double* time : {&segment.start, &segment.end}) {
        *time = seconds(static_cast<double>(offset) + std::min(*time, end) * step);
      }
      segment.text = spoken_text(model, segment.tokens);
      transcript.text += segment.text;
      if (options.on_segment) options.on_segment(segment);
      transcript.segments.push_back(std::move(segment));
    }
    const Dim done = found.resume_at ? std::min(*found.resume_at * per_stamp, length) : length;
    offset += done;
    samples = concat({slice(samples, 0, done, samples.size(0)), recording.read(done)}, 0);
  }
  transcript.text = without_outer_spaces(transcript.text);
  transcript.seconds = seconds(static_cast<double>(offset));
  return transcript;
}

std::string to_srt(const Segment& segment, Dim number) {
  std::string line;
  for (const char c : segment.text) {
    if (c == '>' && line.ends_with("--")) line += "\u2060";
    line += static_cast<unsigned char>(c) < ' ' ? ' ' : c;
    if (c == '<' || c == '{' || c == '&' || c == '\\') line += "\u2060";
  }
  return fmt::format("{}\n{} --> {}\n{}\n\n", number, srt_time(segment.start),
                     srt_time(std::max(segment.end, segment.start + 0.001)),
                     without_outer_spaces(line));
}

}  // namespace reel::nn
