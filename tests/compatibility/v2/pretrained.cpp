#include "expect.hpp"

namespace reel::compatibility::v2 {
namespace {

nn::Pretrained with_head(const std::string& files, const nn::Head& head) {
  return nn::Pretrained::load(files + "/bases/bert", {.seed = 1, .head = head});
}

void use_language_model(const std::string& folder) {
  nn::Pretrained pretrained = nn::Pretrained::load(
      folder, {.adapter = "", .find_base = {}, .map = true, .head = {}, .dequantize = true});
  const nn::PretrainedInfo info = pretrained.info();
  expect(info.family == "llama" && info.kind == nn::ModelKind::language_model &&
         !to_string(info.kind).empty());
  expect(info.folder.ends_with("llama") && info.adapter_folder.empty() && !info.head &&
         info.decoder_depth == 0);
  expect(info.stack.dim == 32 && info.vocab == 257 && info.context_length == 64 &&
         info.stored_dtype == DType::bf16);
  expect(info.weight_bytes == 4 * info.parameters && info.new_parameters.empty() &&
         info.unused_tensors.empty());
  const Tokenizer tokenizer = pretrained.load_tokenizer();
  expect(Tokenizer::load(nn::Pretrained::find_tokenizer(folder)).size() == tokenizer.size());
  expect(pretrained.generate_options(nn::Decoding::sampling).sampling.temperature == 1);
  expect(pretrained.generate_options(nn::Decoding::greedy).sampling.temperature == 0);
  expect(!pretrained.start_token() && !pretrained.take_adapter());
  expect(pretrained.check_save("saved").empty() && pretrained.check_save_adapter("saved").empty());

  const auto own =
      nn::Pretrained::of(pretrained.model<nn::LanguageModel>(),
                         {.family = "llama", .context_length = 9, .end_tokens = {256}});
  own.save("own", {.dtype = DType::f16, .tokenizer = tokenizer});
  own.save_gguf("own.gguf", {.dtype = DType::q8_0, .tokenizer = tokenizer});
  expect(nn::Pretrained::inspect("own.gguf").context_length == 9 && Tokenizer::exists("own"));

  write_file("text.txt", "some text to read");
  const auto examples = train::read_examples("text.txt", pretrained, tokenizer,
                                             {.context = 0, .window = 32, .warnings = nullptr});
  const train::TokenExample& first = examples[0];
  expect(first.first_target == 1 && first.gaps.empty() && first.source.empty() &&
         first.ids.size() == 17);
  const train::Perplexity scored =
      train::perplexity(pretrained.model(), examples, {.progress = nullptr});
  const Tensor sum = train::summed_loss(pretrained.model(), examples, nn::Pass::inference());
  expect(scored.tokens == train::count_targets(examples) &&
         is_close(std::log(scored.value), scored.loss));
  expect(sum / scored.tokens, {scored.loss});

  train::quantize_calibrated(
      pretrained, DType::q4_0,
      {.data = "text.txt", .tokens = 9, .progress = nullptr, .warnings = nullptr});
  nn::quantize(pretrained.model<nn::Module>(), DType::q4_0,
               {.calibrate = {}, .calibration_bytes = 1});
  expect(pretrained.info().weight_bytes < info.weight_bytes / 3);
}

void use_speech(const std::string& files) {
  nn::SpeechModel model(nn::Pretrained::load(files + "/bases/whisper"));
  model.set_defaults("German", false);
  const nn::SpeechSettings& settings = model.settings();
  expect(settings.language == model.language_code("de") && !settings.translate &&
         settings.latest_start == 2);
  expect(model.prompt("en", true, false) ==
         std::vector{settings.start_token, settings.languages.at("en"),
                     settings.tasks.at("translate"), settings.no_timestamps});
  expect(settings.end_token == model.tokenizer().size() &&
         model.pretrained().info().kind == nn::ModelKind::speech_transformer);
  const Tensor encoded = model.network().encode(zeros({1, 6, 20}), nn::Pass::inference());
  expect(settings.languages.contains(model.detect_language(encoded)));
  std::size_t seen = 0;
  const nn::Transcript transcript =
      nn::transcribe(model, made_up_media().open_sound(files + "/data/1"),
                     {.language = "en",
                      .translate = false,
                      .timestamps = true,
                      .generate = {},
                      .key = Key(1),
                      .on_segment = [&](const nn::Segment&) { ++seen; }});
  expect(transcript.language == "en" && transcript.seconds == 1 &&
         transcript.segments.size() == seen && transcript.text.size() < 99);
  expect(nn::to_srt({.start = 0, .end = 1.5, .text = " Hi", .tokens = {}}, 1) ==
         "1\n00:00:00,000 --> 00:00:01,500\nHi\n\n");
  expect(train::evaluate(model, files + "/data/speech.csv", {.media = made_up_media()})
             .scores.contains("wer"));
}

void use_images(const std::string& files) {
  const auto vit = nn::Pretrained::load(files + "/bases/vit");
  const auto bare = nn::Pretrained::load(files + "/bases/vit", {.head = nn::Head{nn::Task::embed}});
  expect(vit.info().kind == nn::ModelKind::image_encoder);
  expect(nn::classify(vit.model<nn::ImageEncoder>(), zeros({2, 3, 8, 8})).size() == 2);
  expect_shape(nn::embed(bare.model<nn::ImageEncoder>(), zeros({2, 3, 8, 8})), {2, 8});
  expect(train::evaluate(vit.model<nn::ImageEncoder>(), files + "/data/images",
                         {.media = made_up_media()})
             .examples == 2);
}

}  // namespace

void use_pretrained(const std::string& files) {
  use_language_model(files + "/bases/llama");
  use_speech(files);
  use_images(files);
}

void use_tasks(const std::string& files) {
  const std::vector<std::string> texts{"the cat", "a dog"};
  const nn::TextModel embedder(with_head(files, {nn::Task::embed}));
  const nn::TextSettings& settings = embedder.settings();
  expect(settings.max_length == 32 && !settings.lower_case && settings.prompts.empty() &&
         settings.default_prompt.empty());
  expect(settings.pool_prompt && settings.similarity == "cosine" &&
         settings.score_activation == Activation::linear);
  expect(embedder.head().task == nn::Task::embed &&
         embedder.pretrained().info().kind == nn::ModelKind::text_encoder);
  const Tensor rows = nn::embed(embedder, texts,
                                {.pairs = {},
                                 .prompt = "document",
                                 .prefix = "",
                                 .max_length = 8,
                                 .match_special = true,
                                 .batch_tokens = 8,
                                 .on_cut = {}});
  expect(is_near(rows, embedder.network()(embedder.pack(texts), nn::Pass::inference())));
  const nn::Hit hit = nn::search(embedder, "a dog", rows, 1)[0];
  expect(hit.index == 1 && is_close(hit.score, 1));

  const nn::TextModel judge(
      with_head(files, {nn::Task::classify, {"good", "bad"}, nn::Problem::single_label}),
      embedder.tokenizer());
  const nn::Classification result = nn::classify(judge, texts)[0];
  expect(result.score == result.scores[result.label == "bad" ? 1 : 0] && result.labels.empty());
  const train::Evaluation scored =
      train::evaluate(judge, files + "/data/labels.csv",
                      {.columns = {}, .input = {}, .media = {}, .warnings = nullptr});
  expect(scored.examples == 4 && scored.scores.contains("accuracy") &&
         scored.scores.contains("f1"));
  const nn::TextModel ranker(
      with_head(files, {nn::Task::classify, {"score"}, nn::Problem::regression}));
  expect(nn::rerank(ranker, "cat", texts).size() == 2);

  const nn::TextModel tagger(with_head(files, {nn::Task::tag, {"B-x", "B-y"}}));
  const nn::TextSpan span = nn::tag(tagger, texts)[0][1];
  expect(span.text == "cat" && span.begin == 4 && span.end == 7 && span.score >= 0.5);
  expect(nn::tag_words(tagger, {{"the", "cat"}})[0][1] == "B-" + span.label);
  const nn::TextModel reader(with_head(files, {nn::Task::answer}));
  expect(nn::answer(reader, {"what"}, {"cat"},
                    {.max_answer_tokens = 2, .allow_none = false, .input = {}})[0]
             .text == "cat");
  const nn::TextModel filler(with_head(files, {nn::Task::mask}));
  const nn::Filling filling = nn::fill_mask(filler, "the [MASK]", 2)[0][0];
  expect(filling.id < 72 && filling.score > 0 && filling.text.size() < 9);
}

}  // namespace reel::compatibility::v2
