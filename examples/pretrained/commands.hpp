#pragma once

#include <string>

#include "common/example.hpp"

namespace example {

struct ModelFlags {
  std::string folder{};
  std::string adapter{};
  std::string weights = "f32";
};

/// A number below 0 leaves the choice to the model's folder.
struct GenerateFlags {
  ModelFlags model{};
  std::string prompt{};
  Dim max_tokens = -1;
  bool greedy = false;
  nn::SamplingOptions sampling{-1, -1, -1};
  double repetition_penalty = -1;
  std::string stop{};
  Dim seed = 1;
  bool ids = false;
};

struct PerplexityFlags {
  ModelFlags model{};
  std::string text{};
  Dim context = 0;
  std::string logits{};
  bool json = false;
};

struct FinetuneFlags {
  ModelFlags model{};
  RunFlags run{.steps = 100};
  CheckpointFlags checkpoints{.every = 100};
  std::string data{};
  std::string validation{};
  std::string out{};
  Dim context = 0;
  Dim batch = 2;
  Dim batches_per_step = 1;
  double learning_rate = 0;
  bool recompute = false;

  bool lora = false;
  Dim rank = 8;
  double alpha = 16;
  double lora_dropout = 0;
  std::string targets = "decoder.*";
};

void tokenize_command(const std::string& folder, const std::string& file);
void generate_command(const GenerateFlags& flags);
void perplexity_command(const PerplexityFlags& flags);
void finetune_command(FinetuneFlags flags);
void merge_command(const ModelFlags& flags, const std::string& out);

}  // namespace example
