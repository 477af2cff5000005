#include "pretrained/media_models.hpp"
#include "pretrained/folders.hpp"

namespace reel::test {
namespace {

Tensor media_case(const std::string& name) {
  return TensorFile(reference("media_models.safetensors")).read(name);
}

// As in write_media_models.py.
Tensor media_output(const std::string& name, const nn::Pretrained& loaded) {
  const nn::Pass pass = nn::Pass::inference();
  if (name == "whisper") {
    return loaded.model<nn::SpeechTransformer>()(slice(media_case("features"), 2, 0, 20),
                                                 i64({257, 258, 40, 3}, {1, 4}), pass);
  }
  if (name == "bart_classifier") {
    nn::PackedTokens tokens;
    tokens.add({0, 5, 9, 20, 7, 2});
    tokens.add({0, 17, 2});
    return loaded.model<nn::TextEncoder>()(tokens, pass);
  }
  return loaded.model<nn::ImageEncoder>()(media_case(name == "vit" ? "images" : "wide_images"),
                                          pass);
}

TEST_CASE("ViT, DINOv2, Whisper and BART's classifier give transformers' outputs and gradients") {
  const std::string name = GENERATE("vit", "dinov2", "dinov2_swiglu", "whisper", "bart_classifier");
  const DType dtype = GENERATE(DType::f32, DType::f64);
  CAPTURE(name, dtype);
  const auto loaded = nn::Pretrained::load(reference(name), {.dtype = dtype});
  const Tensor output = media_output(name, loaded);
  CHECK_CLOSE(cast(output, DType::f32), media_case(name + "/output"), 2e-5);

  // An export of the gradients gives them transformers' names.
  const NamedTensors parameters = loaded.model<nn::Module>().parameters();
  const Gradients gradients = backward(sum(sin(output)), parameters);
  for (const NamedTensor& entry : parameters) assign(entry.tensor, gradients[entry.tensor]);
  const Scratch out;
  loaded.save(out.folder, {DType::f32});
  const NamedTensors got = load(out.folder + "/model.safetensors");
  CHECK(got.size() == load(reference(name + "/model.safetensors")).size());
  for (const NamedTensor& entry : got) {
    CAPTURE(entry.name);
    if (entry.name.ends_with("mask_token")) continue;
    CHECK_CLOSE(entry.tensor, media_case(name + "/gradient/" + entry.name), 1e-3);
  }
}

TEST_CASE("those families take narrow weights, and adapters that are saved and load again") {
  const std::string name = GENERATE("vit", "dinov2", "dinov2_swiglu", "whisper", "bart_classifier");
  CAPTURE(name);
  auto loaded = nn::Pretrained::load(reference(name), {.dtype = DType::f16});
  const Tensor plain = media_output(name, loaded);
  CHECK_CLOSE(plain, media_case(name + "/output"), 0.03);
  const nn::Lora lora(loaded.model<nn::Module>(), {.rank = 2});
  for (const NamedTensor& entry : lora.parameters()) {
    assign(entry.tensor, normal(Key(1).fold(entry.name), entry.tensor.shape()) * 0.2);
  }
  const Scratch out;
  loaded.save_adapter(lora, out.folder);
  CHECK(distance(media_output(name, loaded), plain) > 0.05);
  CHECK_CLOSE(media_output(name, nn::Pretrained::load(out.folder, {.dtype = DType::f16})),
              media_output(name, loaded), 1e-4);
}

TEST_CASE("PEFT's adapter for ViT loads, under the names of transformers 5 or of the files") {
  const Copy adapter("vit_adapter");
  if (GENERATE(false, true)) {
    NamedTensors older;
    for (const NamedTensor& entry : load(adapter.file("adapter_model.safetensors"))) {
      std::string name = entry.name;
      for (const auto& [from, to] : {std::pair<std::string, std::string>("layers", "encoder.layer"),
                                     {"q_proj", "attention.query"},
                                     {"mlp.fc2", "output.dense"}}) {
        if (const std::size_t at = name.find(from); at != std::string::npos) {
          name.replace(at, from.size(), to);
        }
      }
      older.add({name, entry.tensor});
    }
    save(older, adapter.file("adapter_model.safetensors"));
    adapter.patch("adapter_config.json", R"({"target_modules": ["query", "output.dense"]})");
  }
  const auto loaded = nn::Pretrained::load(reference("vit"), {.adapter = adapter.folder});
  CHECK_CLOSE(media_output("vit", loaded), media_case("vit_adapter/output"), 2e-5);
}

TEST_CASE("an image model takes another head, and an image's result ignores its batch") {
  const Tensor images = normal(Key(2), {11, 3, 8, 8});
  const auto vit = nn::Pretrained::load(reference("vit"));
  const auto& classifier = vit.model<nn::ImageEncoder>();
  const auto results = classify(classifier, images);
  const Tensor shares = softmax(classifier(images, nn::Pass::inference()));
  CHECK(results.at(9).label ==
        classifier.options().head.labels[argmax(select(shares, 0, 9), 0).item<Dim>()]);
  CHECK(results[9].scores == classify(classifier, slice(images, 0, 9, 10))[0].scores);
  CHECK_REFUSED(embed(classifier, images), "load it with");
  CHECK_REFUSED(classify(classifier, zeros({1, 1, 8, 8})), "[batch, 3, height, width]");

  const auto bare = nn::Pretrained::load(reference("vit"), {.head = nn::Head{}});
  CHECK_CLOSE(embed(bare.model<nn::ImageEncoder>(), images),
              select(classifier.hidden(images, nn::Pass::inference()), 1, 0), 1e-5);
  const nn::PretrainedOptions two{.head = nn::Head{nn::Task::classify, {"a", "b"}}};
  for (const char* name : {"dinov2", "bart"}) {
    const Scratch out;
    const auto renewed = nn::Pretrained::load(reference(name), two);
    CHECK(renewed.info().new_parameters.back() == "task_head.output.bias");
    renewed.save(out.folder);
    CHECK(nn::Pretrained::inspect(out.folder).parameters == renewed.info().parameters);
  }
  CHECK_REFUSED(nn::Pretrained::load(reference("vit"), {.head = nn::Head{nn::Task::answer}}),
                "embeds or classifies");
}

/// Its samples are the numbers of frames, and its windows are padded as transformers pads them.
SoundSource stored_frames(Dim count) {
  return {
      2, 20,
      [count, done = Dim{0}](Dim wanted) mutable {
        const Dim first = std::exchange(done, std::min(done + wanted, count));
        return cast(arange(first, done), DType::f32);
      },
      [](const Tensor& frames) {
        const Tensor all = select(media_case("features"), 0, 0);
        return pad(index_select(all, 1, cast(frames, DType::i64)), {{}, {0, 20 - frames.size(0)}});
      }};
}

TEST_CASE("Whisper gives transformers' language, tokens and times, in one window or many") {
  const Scratch scratch;
  write_tiny_whisper(scratch.folder);
  const nn::SpeechModel model(nn::Pretrained::load(scratch.folder));
  const std::string way = GENERATE("detected", "beams", "long", "long_beams");
  CAPTURE(way);
  nn::TranscribeOptions options{.generate = model.pretrained().generate_options()};
  if (way == "beams") {
    options.language = "German";
    options.translate = true;
  }
  if (way.ends_with("beams")) {
    options.generate->beams = {.beam = way == "beams" ? 3 : 2,
                               .length_penalty = nn::LengthPenalty::power,
                               .alpha = 1,
                               .as_transformers = true};
  }
  std::vector<Dim> text;
  std::vector<double> ends;
  options.on_segment = [&](const nn::Segment& segment) {
    std::ranges::copy_if(segment.tokens, std::back_inserter(text), [](Dim id) { return id < 256; });
    if (segment.tokens.back() > 262) ends.push_back(segment.end);
  };
  const Dim frames = way.starts_with("long") ? 94 : 20;
  const nn::Transcript transcript = transcribe(model, stored_frames(frames), options);
  CHECK(text == media_case("whisper/" + way + "/text").to_vector<Dim>());
  CHECK(transcript.seconds == static_cast<double>(frames) / 2);
  if (way == "beams") return;
  CHECK(model.settings().languages.at(transcript.language) ==
        media_case("whisper/language").item<Dim>());
  if (frames == 20) return;
  CHECK(ends == minimum(media_case("whisper/" + way + "/ends"), 47).to_vector<double>());
}

TEST_CASE("Whisper follows its folder's language and task, and refuses what it lacks") {
  const Copy copy("whisper");
  write_tiny_whisper(copy.folder);
  const auto settings_with = [&](const std::string& changes) {
    copy.patch("generation_config.json", changes);
    const nn::SpeechModel model(nn::Pretrained::load(copy.folder));
    return std::pair(model.settings().language, model.settings().translate);
  };
  const nn::SpeechModel model(nn::Pretrained::load(copy.folder));
  CHECK(model.prompt("<|de|>", true, false) == std::vector<Dim>{257, 259, 260, 262});
  CHECK_REFUSED(model.language_code("French"), "no language 'French', only de, en");
  CHECK(transcribe(model, stored_frames(0)).segments.empty());
  CHECK(settings_with(R"({"forced_decoder_ids": [[1, 259], [2, 260]]})") ==
        std::pair(std::string("de"), true));
  CHECK(settings_with(R"({"language": "english", "task": "transcribe"})") ==
        std::pair(std::string("en"), false));
  settings_with(R"({"is_multilingual": false})");
  const nn::SpeechModel english(nn::Pretrained::load(copy.folder));
  CHECK(english.prompt("en", false, true) == std::vector<Dim>{257});
  CHECK_REFUSED(english.prompt("en", true, true), "cannot translate");
  CHECK_REFUSED(settings_with(R"({"no_speech_threshold": 0.6})"), "no_speech_threshold");
  CHECK_REFUSED(nn::SpeechModel(nn::Pretrained::load(reference("vit"))),
                "vit is a model of images");
}

TEST_CASE("a subtitle keeps its text from being read as markup or as another subtitle") {
  CHECK(nn::to_srt({3723.4, 3725, " <i>a\n\n2 --> {b}"}, 7) ==
        "7\n01:02:03,400 --> 01:02:05,000\n<\u2060i>a  2 --\u2060> {\u2060b}\n\n");
}

}  // namespace
}  // namespace reel::test
