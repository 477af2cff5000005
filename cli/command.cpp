#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "reel/version.hpp"
#include "verbs.hpp"

namespace cli {
namespace {

struct Verb {
  const char* name;
  const char* about;
  void (*define)(CLI::App& verb, const Frontend& frontend);
};

constexpr auto verbs = std::to_array<Verb>({
    {"generate", "Print the continuation of a prompt, or its translation or summary",
     define_generate},
    {"chat", "Talk with a model, or print its reply to a file of messages", define_chat},
    {"finetune", "Train on your data, and write a folder for transformers or PEFT",
     define_finetune},
    {"embed", "Write an embedding for each line of a file, or for each image", define_embed},
    {"classify", "Print each line's or image's label and score", define_classify},
    {"transcribe", "Print what is said in recordings, as text, subtitles or JSON",
     define_transcribe},
    {"tag", "Print each line's entities", define_tag},
    {"answer", "Find the answer to each question in its context", define_answer},
    {"rerank", "Put lines in order for a query, with a cross-encoder", define_rerank},
    {"search", "Print the lines whose embeddings are nearest to a query's", define_search},
    {"evaluate", "Score a model on labelled texts, images or speech", define_evaluate},
    {"merge", "Add an adapter into its model's weights, and write a folder for transformers",
     define_merge},
    {"convert", "Quantize a model, and write it as GGUF or as a folder", define_convert},
    {"bench", "Measure how fast the model reads a prompt and decodes", define_bench},
    {"perplexity", "Measure how well the model predicts a text", define_perplexity},
    {"tokenize", "Print a file's token ids on one line", define_tokenize},
    {"info", "Describe this CPU's engines, and a model", define_info},
});

/// Lets --model stand before the verb too.
void move_model_behind_verb(int argc, char** argv) {
  const std::string_view first = argc > 1 ? argv[1] : "";
  const int words = first == "--model" ? 2 : first.starts_with("--model=") ? 1 : 0;
  if (words > 0 && argc > words + 1) std::rotate(argv + 1, argv + 1 + words, argv + 2 + words);
}

}  // namespace

int run_command(const Frontend& frontend, int argc, char** argv) {
  CLI::App app(frontend.about, frontend.name);
  app.set_version_flag("--version", fmt::format("reel {}.{}.{}", REEL_VERSION_MAJOR,
                                                REEL_VERSION_MINOR, REEL_VERSION_PATCH));
  for (const Verb& verb : verbs) verb.define(*app.add_subcommand(verb.name, verb.about), frontend);
  move_model_behind_verb(argc, argv);
  return program::run(app, argc, argv);
}

}  // namespace cli
