#include "reel/nn/speech_model.hpp"

#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "layers/checks.hpp"
#include "pretrained/state.hpp"
#include "reel/modes.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/factories.hpp"
#include "reel/ops/indexing.hpp"
#include "reel/ops/ranking.hpp"

namespace reel::nn {

using namespace detail;

namespace {

/// Fine-tuned folders often state their language by its name.
constexpr std::string_view language_names =
    ",afrikaans=af,albanian=sq,amharic=am,arabic=ar,armenian=hy,assamese=as,azerbaijani=az,"
    "bashkir=ba,basque=eu,belarusian=be,bengali=bn,bosnian=bs,breton=br,bulgarian=bg,burmese=my,"
    "cantonese=yue,catalan=ca,chinese=zh,croatian=hr,czech=cs,danish=da,dutch=nl,english=en,"
    "estonian=et,faroese=fo,finnish=fi,french=fr,galician=gl,georgian=ka,german=de,greek=el,"
    "gujarati=gu,haitian creole=ht,hausa=ha,hawaiian=haw,hebrew=he,hindi=hi,hungarian=hu,"
    "icelandic=is,indonesian=id,italian=it,japanese=ja,javanese=jw,kannada=kn,kazakh=kk,khmer=km,"
    "korean=ko,lao=lo,latin=la,latvian=lv,lingala=ln,lithuanian=lt,luxembourgish=lb,macedonian=mk,"
    "malagasy=mg,malay=ms,malayalam=ml,maltese=mt,mandarin=zh,maori=mi,marathi=mr,mongolian=mn,"
    "myanmar=my,nepali=ne,norwegian=no,nynorsk=nn,occitan=oc,pashto=ps,persian=fa,polish=pl,"
    "portuguese=pt,punjabi=pa,romanian=ro,russian=ru,sanskrit=sa,serbian=sr,shona=sn,sindhi=sd,"
    "sinhala=si,slovak=sk,slovenian=sl,somali=so,spanish=es,sundanese=su,swahili=sw,swedish=sv,"
    "tagalog=tl,tajik=tg,tamil=ta,tatar=tt,telugu=te,thai=th,tibetan=bo,turkish=tr,turkmen=tk,"
    "ukrainian=uk,urdu=ur,uzbek=uz,vietnamese=vi,welsh=cy,yiddish=yi,yoruba=yo,";

/// Takes "<|de|>" to "de".
std::string bare_code(const std::string& token) {
  const bool is_token = token.size() > 4 && token.starts_with("<|") && token.ends_with("|>");
  return is_token ? token.substr(2, token.size() - 4) : token;
}

SpeechSettings speech_settings_of(const Settings& generation, Dim vocab) {
  generation.require_keys({"no_timestamps_token_id"});
  generation.expect_off({"condition_on_prev_tokens", "no_speech_threshold", "logprob_threshold",
                         "compression_ratio_threshold"});
  const auto token_in = [&](const Settings& settings, const std::string& key) {
    const Dim token = settings.size(key, 0, 0);
    settings.expect(token < vocab, key, "which is past the vocabulary");
    return token;
  };
  SpeechSettings s{.no_timestamps = token_in(generation, "no_timestamps_token_id")};
  if (generation.has("max_initial_timestamp_index")) {
    s.latest_start = generation.size("max_initial_timestamp_index", 0, 0);
  }
  if (!generation.flag("is_multilingual", generation.has("lang_to_id"))) return s;

  generation.require_keys({"lang_to_id", "task_to_id"});
  const Settings languages = generation.object("lang_to_id");
  const Settings tasks = generation.object("task_to_id");
  tasks.require_keys({"transcribe", "translate"});
  for (const std::string& key : tasks.keys()) s.tasks[key] = token_in(tasks, key);
  for (const std::string& key : languages.keys()) {
    s.languages[bare_code(key)] = token_in(languages, key);
  }
  // Older folders state the two as pairs of a place and a token.
  for (const nlohmann::json& forced : generation.at("forced_decoder_ids")) {
    if (!forced.is_array() || forced.size() != 2) continue;
    for (const auto& [code, token] : s.languages) {
      if (forced[1] == token) s.language = code;
    }
    if (forced[1] == s.tasks["translate"]) s.translate = true;
  }
  s.language = generation.text("language", s.language);
  if (generation.has("task")) s.translate = generation.text("task") == "translate";
  return s;
}

Pretrained checked_speech_model(Pretrained pretrained, Where where) {
  const Frame frame("SpeechModel", where);
  const PretrainedInfo info = pretrained.info();
  require(info.kind == ModelKind::speech_transformer,
          "this needs a model such as Whisper, and {} is {}", info.family, to_string(info.kind));
  return pretrained;
}

}  // namespace

SpeechModel::SpeechModel(Pretrained pretrained, Where where)
    : pretrained_(checked_speech_model(std::move(pretrained), where)),
      tokenizer_(pretrained_.load_tokenizer(where)) {
  read_settings(where);
}

SpeechModel::SpeechModel(Pretrained pretrained, const Tokenizer& tokenizer, Where where)
    : pretrained_(checked_speech_model(std::move(pretrained), where)), tokenizer_(tokenizer) {
  read_settings(where);
}

void SpeechModel::read_settings(Where where) {
  const Frame frame("SpeechModel", where);
  const Dim vocab = network().options().vocab;
  settings_ = speech_settings_of(pretrained_.state().generation, vocab);
  const std::vector<Dim> ends = pretrained_.end_tokens();
  settings_.start_token = pretrained_.start_token().value_or(vocab);
  require(!ends.empty() && ends[0] < settings_.no_timestamps && settings_.start_token < vocab,
          "the model needs a start token, and an end token that lies before its timestamps");
  settings_.end_token = ends[0];
  if (!settings_.language.empty()) settings_.language = language_code(settings_.language);
}

std::string SpeechModel::language_code(const std::string& language, Where where) const {
  const Frame frame("SpeechModel::language_code", where);
  std::string code = bare_code(language);
  for (char& c : code) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  if (const std::size_t at = language_names.find(',' + code + '='); at != std::string::npos) {
    const std::string_view rest = language_names.substr(at + code.size() + 2);
    code = rest.substr(0, rest.find(','));
  }
  std::vector<std::string_view> known;
  known.reserve(settings_.languages.size());
  for (const auto& entry : settings_.languages) known.emplace_back(entry.first);
  if (known.empty()) known = {"en"};
  require(std::ranges::count(known, code) > 0, "the model has no language '{:.100}', only {}",
          language, fmt::to_string(fmt::join(known, ", ")));
  return code;
}

std::vector<Dim> SpeechModel::prompt(const std::string& language, bool translate, bool timestamps,
                                     Where where) const {
  const Frame frame("SpeechModel::prompt", where);
  const std::string code = language_code(language);
  std::vector<Dim> tokens{settings_.start_token};
  require(!translate || !settings_.languages.empty(), "a model of English alone cannot translate");
  if (!settings_.languages.empty()) {
    tokens.push_back(settings_.languages.at(code));
    tokens.push_back(settings_.tasks.at(translate ? "translate" : "transcribe"));
  }
  if (!timestamps) tokens.push_back(settings_.no_timestamps);
  return tokens;
}

void SpeechModel::set_defaults(const std::string& language, bool translate, Where where) {
  const Frame frame("SpeechModel::set_defaults", where);
  const std::string code = language.empty() ? "" : language_code(language);
  if (settings_.languages.empty()) {
    return require(!translate, "a model of English alone cannot translate");
  }
  settings_.language = code;
  settings_.translate = translate;
  Pretrained::State& state = pretrained_.state();
  nlohmann::json json = state.generation.json();
  json.erase("forced_decoder_ids");
  json["language"] = code.empty() ? nlohmann::json() : nlohmann::json(code);
  json["task"] = translate ? "translate" : "transcribe";
  state.current->spec.architecture.files[generation_file] = json.dump(2) + "\n";
  state.generation = Settings::of(std::move(json), state.generation.path());
}

std::string SpeechModel::detect_language(const Tensor& encoded, Where where) const {
  const Frame frame("SpeechModel::detect_language", where);
  if (settings_.languages.empty()) return "en";
  const NoGrad no_grad;
  const Device device = encoded.device();
  const Tensor logits = network().decode(full({1, 1}, settings_.start_token, {DType::i64, device}),
                                         Pass::inference(), {.context = encoded});
  std::vector<Dim> tokens;
  tokens.reserve(settings_.languages.size());
  for (const auto& entry : settings_.languages) tokens.push_back(entry.second);
  const Tensor best = argmax(index_select(logits, 2, to_device(from_values(tokens), device)), 2);
  return std::next(settings_.languages.begin(), best.item<Dim>())->first;
}

}  // namespace reel::nn
