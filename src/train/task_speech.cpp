// Transcribing, from a table of sound files and their transcripts.
#include <algorithm>
#include <filesystem>
#include <ostream>

#include "core/require.hpp"
#include "reel/ops/arithmetic.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/factories.hpp"
#include "reel/ops/views.hpp"
#include "reel/text/scores.hpp"
#include "reel/train/evaluate.hpp"
#include "reel/train/fingerprint.hpp"
#include "train/finetune_identity.hpp"
#include "train/table_cells.hpp"
#include "train/task_run.hpp"
#include "train/text_table.hpp"

namespace reel::detail {

using namespace reel::train;

namespace {

/// Each row's texts are its path and its transcript.
TextData read_speech_table(const std::string& path, const TextColumns& columns) {
  require(columns.pair.empty() && columns.labels.empty(),
          "a table of speech has no pairs or labels");
  constexpr std::string_view usual_files = "file file_name filename path audio wav";
  constexpr std::string_view usual_transcripts = "text transcript transcription sentence";
  const Table table = read_under_title(path, usual_files, usual_transcripts);
  const std::string files = first_column(table, usual_files);
  const std::string texts =
      !columns.text.empty() ? columns.text : first_column(table, usual_transcripts);
  require(!files.empty() && !texts.empty(),
          "'{}' needs a header with a column named file or path, and one named text or transcript, "
          "but has {}",
          path, listed(table.columns()));
  TextData data{path, fmt::format("the columns {} and {}", quoted_cell(files), quoted_cell(texts))};
  const std::vector<std::string> names = table.texts(files);
  const std::vector<std::string> transcripts = table.texts(texts);
  for (Dim row = 0; row < table.size(); ++row) {
    data.rows.push_back({table.line(row),
                         {std::filesystem::path(path).parent_path() / trimmed(names[row]),
                          std::string(trimmed(transcripts[row]))}});
  }
  require(std::ranges::any_of(transcripts, [](const auto& text) { return !trimmed(text).empty(); }),
          "'{}' has no transcript in its column {}", path, quoted_cell(texts));
  return data;
}

/// Calls `use` for each row, and drops those for which it throws.
void keep_usable(TextData& data, std::ostream* warnings,
                 const std::function<void(const TextRow&)>& use) {
  std::string first_fault;
  std::erase_if(data.rows, [&](const TextRow& row) {
    try {
      use(row);
      return false;
    } catch (const Error& error) {
      const std::string fault =
          fmt::format("'{}', line {}: {}", data.path, row.line, error.reason());
      if (warnings != nullptr) *warnings << "Left out: " << fault << '\n';
      if (first_fault.empty()) first_fault = fault;
      return true;
    }
  });
  require(!data.rows.empty(), "'{}' has no row that can be used{}{}", data.path,
          first_fault.empty() ? "" : "; ", first_fault);
}

Evaluation score_speech(const nn::SpeechModel& model, TextData data, const MediaOptions& speech,
                        std::ostream* warnings) {
  std::vector<std::string> predicted;
  std::vector<std::string> truth;
  keep_usable(data, warnings, [&](const TextRow& row) {
    predicted.push_back(
        transcribe(model, speech.open_sound(row.texts[0]), {speech.language, speech.translate})
            .text);
    truth.push_back(row.texts[1]);
  });
  return {std::ssize(truth), {{"wer", word_error_rate(predicted, truth)}}};
}

/// [1, mels, frames].
Tensor features_of(const nn::SpeechModel& model, const MediaOptions& speech, const TextRow& row) {
  const SoundSource recording = speech.open_sound(row.texts[0]);
  const Tensor samples = recording.read(recording.window + 1);
  require(samples.size(0) <= recording.window, "'{}' is longer than the model's {} seconds",
          row.texts[0], recording.window / recording.rate);
  return to_device(unsqueeze(recording.features(samples), 0),
                   model.network().scope().options().device);
}

/// What most of the first few recordings are in.
std::string likely_language(const nn::SpeechModel& model, const MediaOptions& speech,
                            const TextData& data) {
  const NoGrad no_grad;
  std::map<std::string, Dim> votes;
  for (const TextRow& row :
       std::span(data.rows).first(std::min<std::size_t>(data.rows.size(), 7))) {
    const Tensor features = features_of(model, speech, row);
    ++votes[model.detect_language(model.network().encode(features, nn::Pass::inference()))];
  }
  return std::ranges::max_element(votes, {}, [](const auto& vote) { return vote.second; })->first;
}

/// The prompt, the transcript and the end. Whisper writes a space first.
std::vector<Dim> tokens_for(const nn::SpeechModel& model, std::vector<Dim> tokens,
                            const std::string& text) {
  for (const Dim token :
       model.tokenizer().encode(text.empty() ? text : ' ' + text, {.add_special = false})) {
    tokens.push_back(token);
  }
  const Dim longest = model.network().options().max_length;
  require(std::ssize(tokens) <= longest, "the transcript is over the model's {} tokens", longest);
  tokens.push_back(model.settings().end_token);
  return tokens;
}

MediaOptions checked(MediaOptions speech, const nn::SpeechModel& model) {
  require(speech.open_sound != nullptr,
          "a model of speech needs media.open_sound, to read its files");
  speech.language =
      speech.language.empty() ? model.settings().language : model.language_code(speech.language);
  return speech;
}

}  // namespace

FinetuneResult finetune_on_speech(const std::string& model, const nn::PretrainedInfo& /*stored*/,
                                  const std::string& out, const FinetuneOptions& options) {
  require(options.context == 0, "a transcript is never cut, so give no length");
  const MediaOptions& speech = options.media;
  const auto read = [&](const std::string& path) {
    return read_speech_table(path, options.columns);
  };
  TextData data = read(options.data);
  std::optional<TextData> held_out = held_out_of(data, options, read);
  nn::SpeechModel tuned(nn::Pretrained::load(model, options.model));
  MediaOptions own = checked(speech, tuned);
  const bool translate = own.translate.value_or(tuned.settings().translate);

  // Reading them all now finds the unusable ones before any step.
  std::vector<std::string> contents;
  const std::vector<Dim> longest_prompt(4);
  keep_usable(data, options.warnings, [&](const TextRow& row) {
    tokens_for(tuned, longest_prompt, row.texts[1]);
    features_of(tuned, own, row);
    contents.push_back(fingerprint_of_file(row.texts[0]) + row.texts[1]);
  });
  if (held_out) {
    keep_usable(*held_out, options.warnings, [&](const TextRow& row) {
      const SoundSource recording = own.open_sound(row.texts[0]);
      while (recording.read(recording.window).size(0) > 0) continue;
    });
  }
  const bool detects = own.language.empty();
  if (detects) own.language = likely_language(tuned, own, data);
  const std::vector<Dim> prompt = tuned.prompt(own.language, translate, false);
  contents.push_back(fingerprint(from_values(prompt)));
  // A language that was only detected may be one of several.
  if (!speech.language.empty() || speech.translate) {
    tuned.set_defaults(detects ? "" : own.language, translate);
  }
  std::vector<std::vector<Dim>> tokens;
  tokens.reserve(data.rows.size());
  for (const TextRow& row : data.rows) tokens.push_back(tokens_for(tuned, prompt, row.texts[1]));

  TaskJob job{.pretrained = tuned.pretrained(),
              .stack = tuned.network().options().stack,
              .name = "transcribe",
              .defaults = {.epochs = 2, .batch = 16, .learning_rate = 2e-5},
              .examples = std::ssize(data.rows),
              .description = fmt::format("{}, in the language {}{}", data.description, own.language,
                                         detects ? ", as detected" : ""),
              .fingerprint = fingerprint(contents)};
  const auto summed_loss = [&](Dim row, const nn::Pass& pass) {
    const Dim n = std::ssize(tokens[row]) - 1;
    const Tensor ids = to_device(from_values(tokens[row], {1, n + 1}), options.model.device);
    return tuned.network().loss(features_of(tuned, own, data.rows[row]), slice(ids, 1, 0, n),
                                slice(ids, 1, 1, n + 1), pass, {.reduction = Reduction::sum});
  };
  job.loss = [&](std::span<const Dim> rows, const nn::Pass& pass, Key /*key*/) {
    Dim targets = 0;
    for (const Dim row : rows) targets += std::ssize(tokens[row]) - 1;
    // One window keeps the threads busy, and needs no padding.
    return in_parts(rows, 1, [=, &summed_loss](std::span<const Dim> part) {
      return summed_loss(part[0], pass) / targets;
    });
  };
  if (held_out) job.score = [&] { return score_speech(tuned, *held_out, own, nullptr).scores; };
  return run_task(job, out, options);
}

}  // namespace reel::detail

reel::train::Evaluation reel::train::evaluate(const nn::SpeechModel& model, const std::string& data,
                                              const EvaluateOptions& options, Where where) {
  using namespace reel::detail;
  const Frame frame("evaluate", where);
  require(options.input.max_length == 0 && options.input.prefix.empty(),
          "speech takes no length and no prefix");
  return score_speech(model, read_speech_table(data, options.columns),
                      checked(options.media, model), options.warnings);
}
