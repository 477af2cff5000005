// Writes tiny models into the current folder, under the names of those that the manual uses.
#include "tasks/tiny_encoder.hpp"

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
}
