#include "reel/train/calibrate.hpp"

#include <algorithm>
#include <ostream>

#include "core/require.hpp"
#include "reel/io.hpp"
#include "reel/nn/quantize.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/factories.hpp"
#include "reel/train/progress.hpp"
#include "reel/train/token_examples.hpp"
#include "train/text_table.hpp"

namespace reel::train {

using detail::require;

namespace {

constexpr Dim calibration_window = 512;

Sequences calibration_samples(const nn::Pretrained& pretrained, const CalibrationOptions& options) {
  const nn::PretrainedInfo info = pretrained.info();
  const Tokenizer tokenizer = pretrained.load_tokenizer();
  Sequences samples;
  if (info.kind == nn::ModelKind::text_encoder) {
    for (const std::string& line : detail::texts_on_lines(read_text(options.data), options.data)) {
      if (line.empty()) continue;
      samples.push_back(tokenizer.tokenize({line}, {.max_length = info.text.max_length}).ids);
    }
    require(!samples.empty(), "{} has no text", options.data);
    return samples;
  }
  for (TokenExample& example :
       read_examples(options.data, pretrained, tokenizer,
                     {.window = calibration_window, .warnings = options.warnings})) {
    example.ids.pop_back();
    samples.push_back(std::move(example.ids));
  }
  return samples;
}

/// Evenly spaced samples with about `wanted` tokens. Returns their number of tokens.
Dim thin_out(Sequences& samples, Dim wanted) {
  Dim all = 0;
  for (const std::vector<Dim>& ids : samples) all += std::ssize(ids);
  const double share = static_cast<double>(wanted) / static_cast<double>(all);
  Dim seen = 0;
  Dim kept = 0;
  std::erase_if(samples, [&](const std::vector<Dim>& ids) {
    const bool is_due = static_cast<double>(kept) <= share * static_cast<double>(seen);
    seen += std::ssize(ids);
    if (is_due) kept += std::ssize(ids);
    return !is_due;
  });
  return kept;
}

void run_sample(const nn::Pretrained& pretrained, bool is_encoder, const std::vector<Dim>& ids) {
  const Device device = pretrained.model<nn::Module>().scope().options().device;
  if (is_encoder) {
    nn::PackedTokens tokens;
    tokens.add(ids);
    pretrained.model<nn::TextEncoder>().hidden(tokens, nn::Pass::inference());
    return;
  }
  const nn::LanguageModel& model = pretrained.model();
  const Tensor hidden =
      model.hidden(to_device(from_values(ids, {1, -1}), device), nn::Pass::inference());
  if (!model.options().tie) model.logits(hidden, nn::Pass::inference());
}

}  // namespace

void quantize_calibrated(nn::Pretrained& pretrained, DType dtype, const CalibrationOptions& options,
                         Where where) {
  const Frame frame("quantize_calibrated", where);
  require(is_quantized(dtype), "the dtype must be quantized, such as q4_0, not {}", dtype);
  require(options.tokens > 0, "tokens must be positive, not {}", options.tokens);
  const nn::ModelKind kind = pretrained.info().kind;
  const bool is_encoder = kind == nn::ModelKind::text_encoder;
  require(is_encoder || kind == nn::ModelKind::language_model,
          "{} is quantized without calibration", to_string(kind));
  Sequences samples = calibration_samples(pretrained, options);
  const Dim tokens = thin_out(samples, options.tokens);
  if (options.warnings != nullptr && tokens < std::min<Dim>(options.tokens, 4096)) {
    *options.warnings << fmt::format(
        "{} has only {} tokens; with so few, calibration may do more harm than good\n",
        options.data, tokens);
  }
  if (std::optional<nn::Lora> lora = pretrained.take_adapter()) lora->merge();
  const Dim count = std::ssize(samples);
  const auto run_all = [&] {
    Progress progress(count,
                      {options.progress, std::max<Dim>(tokens / count, 1), "tokens", "sample"});
    for (Dim done = 0; done < count; ++done) {
      run_sample(pretrained, is_encoder, samples[done]);
      progress.update(done + 1);
    }
  };
  nn::quantize(pretrained.model<nn::Module>(), dtype, {.calibrate = run_all});
}

}  // namespace reel::train
