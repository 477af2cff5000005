#include "file_faults.hpp"
#include "generation_flags.hpp"
#include "speech_flags.hpp"
#include "verbs.hpp"

namespace cli {
namespace {

struct TranscribeFlags {
  ModelFlags model{};
  std::vector<std::string> files{};
  SpeechFlags speech{};
  std::optional<Dim> beams{};
  bool timestamps = false;
  bool srt = false;
  bool json = false;
};

std::string in_one_line(std::string text) {
  std::ranges::replace_if(
      text, [](char c) { return c == '\n' || c == '\r'; }, ' ');
  return text;
}

void print_transcript(const std::string& file, const reel::nn::Transcript& transcript) {
  std::vector<program::JsonObject> segments;
  segments.reserve(transcript.segments.size());
  for (const reel::nn::Segment& segment : transcript.segments) {
    segments.push_back({{{"start", segment.start},
                         {"end", segment.end},
                         {"text", segment.text},
                         {"ids", segment.tokens}}});
  }
  program::print_json({{"file", file},
                       {"language", transcript.language},
                       {"seconds", transcript.seconds},
                       {"text", transcript.text},
                       {"segments", segments}});
}

/// Text and subtitles are printed as they come. Each file's text is one line.
void transcribe_file(const TranscribeFlags& flags, const reel::nn::SpeechModel& model,
                     const reel::SoundSource& recording, const std::string& file,
                     reel::nn::TranscribeOptions options) {
  if (flags.json) return print_transcript(file, transcribe(model, recording, options));
  Dim printed = 0;
  options.on_segment = [&](const reel::nn::Segment& segment) {
    const std::string text = in_one_line(segment.text);
    const std::size_t first = text.find_first_not_of(' ');
    if (first == std::string::npos) return;
    ++printed;
    if (flags.srt) {
      print_piece(to_srt(segment, printed));
    } else if (flags.timestamps) {
      print_piece(
          fmt::format("[{:.2f} - {:.2f}] {}\n", segment.start, segment.end, text.substr(first)));
    } else {
      print_piece(text.substr(printed == 1 ? first : 0));
    }
  };
  transcribe(model, recording, options);
}

void run_transcribe(const TranscribeFlags& flags, const Frontend& frontend) {
  if (flags.srt && flags.files.size() > 1) throw reel::Error("--srt takes one file");
  const ModelSource source = locate(flags.model, frontend);
  const reel::nn::PretrainedInfo info = reel::nn::Pretrained::inspect(source.path, source.options);
  require_kind(info, reel::nn::ModelKind::speech_transformer);
  const reel::train::MediaOptions speech = flags.speech.media_for(info);
  auto tokenizer = load_tokenizer_aside(source);
  auto pretrained = reel::nn::Pretrained::load(source.path, source.options);
  const reel::nn::SpeechModel model(std::move(pretrained), tokenizer.get());
  reel::nn::TranscribeOptions options{
      .language = speech.language.empty() ? "" : model.language_code(speech.language),
      .translate = speech.translate,
      .timestamps = flags.timestamps || flags.srt,
      .generate = with_beams(model.pretrained().generate_options(), flags.beams)};

  FileFaults faults(flags.files.size());
  for (const std::string& file : flags.files) {
    faults.attempt([&] { transcribe_file(flags, model, speech.open_sound(file), file, options); });
    if (!flags.json && !flags.srt && (!flags.timestamps || flags.files.size() > 1))
      print_piece("\n");
  }
  faults.finish();
}

}  // namespace

void define_transcribe(CLI::App& verb, const Frontend& frontend) {
  const auto flags = std::make_shared<TranscribeFlags>();
  add_model_flags(verb, flags->model);
  add_weights_flag(verb, flags->model);
  verb.add_option("files", flags->files, "WAV, FLAC, Ogg or MP3, of any length")
      ->check(program::not_empty())
      ->required();
  add_speech_flags(verb, flags->speech);
  add_beams_flag(verb, flags->beams);
  verb.add_flag("--timestamps", flags->timestamps, "Give each phrase with its start and end");
  verb.add_flag("--json", flags->json, "Print a line of JSON for each file");
  verb.add_flag("--srt", flags->srt, "Print subtitles")->excludes("--json");
  program::set_action(verb, [flags, &frontend] { run_transcribe(*flags, frontend); });
}

}  // namespace cli
