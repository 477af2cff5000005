#include <fmt/format.h>

#include "common_flags.hpp"
#include "json_line.hpp"
#include "reel/train/outputs.hpp"
#include "verbs.hpp"

namespace cli {
namespace {

struct MergeFlags {
  ModelFlags model{};
  std::string out{};
  bool json = false;
};

void run_merge(const MergeFlags& flags, const Frontend& frontend) {
  // This needs no model, and so comes before any download.
  reel::train::require_free_folder(flags.out, {"config.json"});
  const ModelSource source = locate(flags.model, frontend);
  const auto pretrained = reel::nn::Pretrained::load(source.path, source.options);
  if (pretrained.info().adapter_folder.empty()) {
    throw reel::Error(fmt::format("{} holds no adapter; give one as --adapter", flags.model.model));
  }
  reel::train::require_free_folder(flags.out, pretrained.check_save(flags.out));
  pretrained.save(flags.out);
  fmt::print("The model is in {}\n", flags.out);
  if (flags.json)
    program::print_json({{"out", flags.out}, {"parameters", pretrained.info().parameters}});
}

}  // namespace

void define_merge(CLI::App& verb, const Frontend& frontend) {
  const auto flags = std::make_shared<MergeFlags>();
  add_model_flags(verb, flags->model);
  add_weights_flag(verb, flags->model);
  add_text(verb, "--out", flags->out, "The folder for the merged model")->required();
  add_json_flag(verb, flags->json);
  program::set_action(verb, [flags, &frontend] { run_merge(*flags, frontend); });
}

}  // namespace cli
