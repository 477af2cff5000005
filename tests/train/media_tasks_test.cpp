#include <sstream>

#include "io/scratch.hpp"
#include "pretrained/media_models.hpp"
#include "reel/train.hpp"

namespace reel::test {
namespace {

/// A file holds a number, which stands for its values.
Tensor made_up_values(const std::string& path, const Shape& shape) {
  const std::string text = read_text(path);
  if (text.empty()) throw Error("'" + path + "' is damaged");
  return normal(Key(std::stoll(text)), shape) + normal(Key(0).fold(path), shape) * 0.1;
}

TEST_CASE("an image model learns a folder of classes, and leaves out what it cannot read") {
  const std::string name = GENERATE("vit", "dinov2");
  const bool with_lora = GENERATE(false, true);
  CAPTURE(name, with_lora);
  const Scratch scratch;
  const std::string model = scratch.folder + "/model";
  const std::string data = scratch.folder + "/data";
  write_tiny_model(name, model);
  for (const char* kind : {"1", "2", "10"}) {
    std::filesystem::create_directories(data + "/" + kind + "/more");
    for (const char* file : {"a.png", "b.JPG", "more/c.jpeg", "d.png", ".hidden.png"}) {
      write_file(data + "/" + kind + "/" + file, kind);
    }
  }
  write_file(data + "/1/broken.png", "");
  write_file(data + "/2/notes.txt", "2");
  const train::MediaOptions media{.read_image = [](const std::string& path) {
    return made_up_values(path, {3, 8, 8});
  }};
  std::ostringstream warnings;
  train::FinetuneOptions options{.data = data,
                                 .media = media,
                                 .validation = data,
                                 .steps = 120,
                                 .batch = 12,
                                 .learning_rate = 0.02};
  options.warnings = &warnings;
  if (with_lora) options.lora = nn::LoraOptions{.rank = 4};
  const std::string out = scratch.folder + "/tuned";
  CHECK(train::finetune(model, out, options).validation.at("accuracy") == 1);
  CHECK_THAT(warnings.str(),
             Catch::Matchers::Matches("[^]*broken.png' is damaged[^]*notes.txt[^]*"));

  const auto tuned = nn::Pretrained::load(out);
  const auto& network = tuned.model<nn::ImageEncoder>();
  CHECK(network.options().head.labels == std::vector<std::string>{"1", "2", "10"});
  const train::Evaluation again = train::evaluate(network, data, {.media = media});
  CHECK((again.examples == 12 && again.scores.at("accuracy") == 1));
  CHECK(std::filesystem::exists(out + "/preprocessor_config.json") ==
        (name == "vit" && !with_lora));
  write_file(data + "/1/a.png", "7");
  CHECK_REFUSED(train::finetune(model, out, options), "the data");
  CHECK_REFUSED(train::evaluate(network, data + "/1/more", {.media = media}),
                "a subfolder of JPEG or PNG");
  CHECK_REFUSED(train::evaluate(network, data + "/1/a.png", {.media = media}), "is no folder");
}

TEST_CASE("Whisper learns a table of files and transcripts, and leaves out the unusable rows") {
  const Scratch scratch;
  const std::string model = scratch.folder + "/model";
  write_tiny_whisper(model);
  for (const char* number : {"1", "2", "30"}) write_file(scratch.folder + "/" + number, number);
  const std::string table = scratch.folder + "/rows.csv";
  write_file(table, "Path,Sentence\n1,Go\n2,no\n30,a\nabsent,b\n1,far too long a text\n");
  const train::MediaOptions speech{.open_sound = [](const std::string& path) {
    return SoundSource{
        20, 20,
        [left = path.ends_with("30") ? Dim{30} : Dim{20}](Dim wanted) mutable {
          return zeros({std::exchange(left, std::max<Dim>(left - wanted, 0)) - left});
        },
        [path](const Tensor&) {
          return made_up_values(path, {6, 20});
        }};
  }};
  std::ostringstream warnings;
  train::FinetuneOptions options{
      .data = table, .media = speech, .steps = 200, .learning_rate = 0.03};
  options.warnings = &warnings;
  const std::string out = scratch.folder + "/tuned";
  train::finetune(model, out, options);
  CHECK_THAT(
      warnings.str(),
      Catch::Matchers::Matches("[^]*line 4: .* longer than[^]*line 5: [^]*line 6: .* 14 tokens\n"));
  write_file(table, "file\ttext\n1\tgo.\n2\tNo way\n");
  const nn::SpeechModel tuned(nn::Pretrained::load(out));
  CHECK(transcribe(tuned, speech.open_sound(scratch.folder + "/1")).text == "Go");
  CHECK(train::evaluate(tuned, table, {.media = speech}).scores.at("wer") == 1.0 / 3);
  write_file(table, "sound,words\n1,a\n");
  CHECK_REFUSED(train::evaluate(tuned, table, {.media = speech}), "a column named file or path");
}

TEST_CASE("the word error rate counts changed, added and dropped words") {
  CHECK(word_error_rate({"The well-fed cat, sat", "x b c d"},
                        {"the well fed cat sat!", "a b d e"}) == 3.0 / 9);
  CHECK(word_error_rate({""}, {"a b"}) == 1);
  CHECK_REFUSED(word_error_rate({"a"}, {"..."}), "no word");
}

}  // namespace
}  // namespace reel::test
