#pragma once

#include <string>

#include "reel/io.hpp"
#include "reel/nn/pretrained.hpp"

namespace reel::test {

/// Writes a random BERT that sees 32 tokens. Its vocabulary has a few words, and spells the others
/// letter by letter.
inline void write_tiny_encoder(const std::string& folder, const nn::Head& head) {
  std::string vocabulary = "[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\n.\n,\n?\n";
  for (char letter = 'a'; letter <= 'z'; ++letter) {
    vocabulary += std::string{letter, '\n', '#', '#', letter, '\n'};
  }
  vocabulary += "the\ncat\ndog\nfish\ngood\nbad\nred\nblue\nin\nis\nparis\nanna\n";
  nn::HeadOptions layers;
  if (head.task == nn::Task::classify) layers = {.dense = {{}}};
  if (head.task == nn::Task::mask) {
    layers = {.dense = {{.activation = Activation::gelu}}, .norm = true};
  }
  nn::TextEncoder model(nn::Scope::root({.seed = 3}),
                        {.vocab = 72,
                         .max_length = 32,
                         .encoder = {.dim = 16,
                                     .depth = 1,
                                     .heads = 2,
                                     .attention_bias = true,
                                     .ff_dim = 32,
                                     .activation = Activation::gelu,
                                     .norm_position = nn::NormPosition::post},
                         .head = head,
                         .head_layers = layers,
                         .token_types = 2});
  // With a new model's small weights, all texts would give nearly one result.
  for (const char* weights : {"tokens.*", "*attention*.weight"}) {
    model.initialize(weights, nn::init::normal(0.2));
  }
  nn::Pretrained::of(model).save(folder);
  write_file(folder + "/vocab.txt", vocabulary);
  write_file(folder + "/tokenizer_config.json", R"({"tokenizer_class": "BertTokenizer"})");
}

}  // namespace reel::test
