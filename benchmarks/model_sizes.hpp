#pragma once

#include "reel/nn/language_model.hpp"

// The shapes of two published models.
namespace reel::bench {

inline nn::LanguageModelOptions gpt2() {
  return {.vocab = 50257,
          .max_length = 1024,
          .decoder = {.dim = 768,
                      .depth = 12,
                      .heads = 12,
                      .attention_bias = true,
                      .activation = Activation::gelu_tanh}};
}

inline nn::LanguageModelOptions smollm2() {
  return {.vocab = 49152,
          .decoder = {.dim = 576,
                      .depth = 30,
                      .heads = 9,
                      .kv_heads = 3,
                      .positions = nn::Positions::rotary,
                      .rotary_base = 100000,
                      .ff_dim = 1536,
                      .activation = Activation::silu,
                      .glu = true,
                      .ff_bias = false,
                      .norm = nn::Norm::rms}};
}

}  // namespace reel::bench
