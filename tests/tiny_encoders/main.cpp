// Writes tiny models into the current folder, under the names of those that the manual uses.
#include "pretrained/media_models.hpp"
#include "tasks/tiny_encoder.hpp"

namespace {

/// The reference case has too few tokens for a text.
void write_tiny_t5(const std::string& folder) {
  const std::string source = REEL_SOURCE_DIR "/tests/reference/pretrained/t5";
  reel::Tokenizer::train({"x"}, {.merges = 0}).save_pretrained(folder);
  const reel::NamedTensors weights = reel::load(source + "/model.safetensors");
  reel::NamedTensors larger = weights.without(weights.matching("shared.weight"));
  larger.add({"shared.weight", reel::normal(reel::Key(1), {256, 8})});
  save(larger, folder + "/model.safetensors");
  std::string config = reel::read_text(source + "/config.json");
  reel::write_file(folder + "/config.json", config.replace(config.find(": 24"), 4, ": 256"));
}

}  // namespace

int main() {
  using reel::nn::Task;
  using reel::test::write_tiny_encoder;
  write_tiny_encoder("distilbert-base-uncased", {Task::mask});
  write_tiny_encoder("distilbert/distilbert-base-uncased", {Task::mask});
  write_tiny_encoder("sentence-transformers/all-MiniLM-L6-v2", {Task::embed});
  write_tiny_encoder("cross-encoder/ms-marco-MiniLM-L6-v2",
                     {Task::classify, {"score"}, reel::nn::Problem::regression});
  write_tiny_encoder("dslim/bert-base-NER", {Task::tag, {"O", "B-PER", "I-PER", "B-LOC", "I-LOC"}});
  write_tiny_encoder("distilbert/distilbert-base-cased-distilled-squad", {Task::answer});
  write_tiny_t5("t5-small");
  reel::test::write_tiny_model("vit", "vit-base-patch16-224");
  reel::test::write_tiny_whisper("whisper-tiny");
}
