// Opens a Hugging Face model's folder, to tokenize, generate, measure perplexity or fine-tune.
// The training loop is in train.cpp.
#include <algorithm>

#include "commands.hpp"

namespace example {
namespace {

Flag required(const char* name, std::string& value, const char* help) {
  return {.name = name, .value = &value, .help = help, .required = true};
}

Flag model_flag(std::string& folder) {
  return required("--model", folder, "The folder of a model, or of an adapter for one");
}

std::vector<Flag> with_model_flags(ModelFlags& model, std::vector<Flag> own) {
  own.insert(own.begin(), model_flag(model.folder));
  own.push_back({"--adapter", &model.adapter, "The folder of a LoRA adapter to add to the model"});
  own.push_back({.name = "--weights",
                 .value = &model.weights,
                 .help = "The model's dtype in memory; bf16 takes half, and is frozen",
                 .choices = {"f32", "bf16", "f64"}});
  return own;
}

std::vector<Flag> flags_of(GenerateFlags& f) {
  Flag prompt = required("--prompt", f.prompt, "The text to continue");
  prompt.may_be_empty = true;
  return with_model_flags(
      f.model,
      {prompt,
       {"--max-tokens", &f.max_tokens, "The most tokens to add; by default the folder's, or 100"},
       {"--greedy", &f.greedy, "Always take the likeliest token"},
       {"--temperature", &f.sampling.temperature, "Lower is safer", 0, 100},
       {"--top-k", &f.sampling.top_k, "Choose among this many tokens; 0 for all"},
       {"--top-p", &f.sampling.top_p, "Choose within this share of the probability", 1e-3, 1},
       {"--repetition-penalty", &f.repetition_penalty, "Above 1, repeat less", 0.01, 100},
       {"--stop", &f.stop, "End before this text"},
       {"--seed", &f.seed, "The same seed gives the same text", 0, 1e15},
       {"--ids", &f.ids, "Print the tokens' ids instead of their text"}});
}

std::vector<Flag> flags_of(PerplexityFlags& f) {
  return with_model_flags(
      f.model, {required("--text", f.text, "Plain text, or JSON Lines as for finetune"),
                {"--context", &f.context, "Tokens in a window; by default up to 1024", 1},
                {"--logits", &f.logits, "Save the first window's ids and logits in this file"},
                {"--json", &f.json, "End with the results as one line of JSON"}});
}

std::vector<Flag> flags_of(FinetuneFlags& f) {
  const std::vector<Flag> own{
      required("--data", f.data, "Plain text, or JSON Lines with prompt and completion"),
      required("--out", f.out, "The folder for the result, its checkpoints and its losses"),
      {"--validation", &f.validation, "Held-out data, whose perplexity is shown before and after"},
      {"--context", &f.context, "The most tokens in an example; by default 256 of plain text", 1},
      {"--batch", &f.batch, "Examples that run together", 1, 1e4},
      {"--batches-per-step", &f.batches_per_step, "Batches in a step", 1, 1e4},
      {"--learning-rate", &f.learning_rate, "By default 5e-5, or 5e-4 with --lora", 1e-12, 10},
      {"--recompute", &f.recompute, "Save memory by running each layer twice"},
      {"--lora", &f.lora, "Train low-rank adapters and leave the weights frozen"},
      {"--lora-rank", &f.rank, "Of each adapter", 1, 4096},
      {"--lora-alpha", &f.alpha, "An adapter's scale is alpha / rank", 1e-6, 1e6},
      {"--lora-dropout", &f.lora_dropout, "On each adapter's input", 0, 0.99},
      {"--targets", &f.targets, "The layers to adapt, such as '*.query,*.value'"}};
  return with_run_flags(f.run,
                        with_checkpoint_flags(f.checkpoints, with_model_flags(f.model, own)));
}

/// Lets --model stand before the command too.
void move_model_behind_command(int argc, char** argv) {
  const std::string_view first = argc > 1 ? argv[1] : "";
  const int words = first == "--model" ? 2 : first.starts_with("--model=") ? 1 : 0;
  if (words > 0 && argc > words + 1) std::rotate(argv + 1, argv + 1 + words, argv + 2 + words);
}

}  // namespace
}  // namespace example

int main(int argc, char** argv) {
  using namespace example;

  std::string folder;
  std::string file;
  GenerateFlags generating;
  PerplexityFlags measuring;
  FinetuneFlags tuning;
  ModelFlags merging;
  std::string out;
  move_model_behind_command(argc, argv);
  return run_program(
      argc, argv, {"pretrained", "Run and fine-tune GPT-2, Llama, Mistral and Qwen models"},
      {{"tokenize",
        "Print a file's token ids on one line",
        {model_flag(folder), required("--file", file, "A text file")},
        [&] { tokenize_command(folder, file); }},
       {"generate", "Print the continuation of a prompt", flags_of(generating),
        [&] { generate_command(generating); }},
       {"perplexity", "Measure how well the model predicts a text", flags_of(measuring),
        [&] { perplexity_command(measuring); }},
       {"finetune", "Train on your data, and write a folder for transformers or PEFT",
        flags_of(tuning), [&] { finetune_command(tuning); }},
       {"merge", "Add an adapter into its model's weights, and write a folder for transformers",
        with_model_flags(merging, {required("--out", out, "The folder for the merged model")}),
        [&] { merge_command(merging, out); }}});
}
