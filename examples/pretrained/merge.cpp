#include "common/checkpoints.hpp"
#include "model.hpp"

namespace example {

void merge_command(const ModelFlags& flags, const std::string& out) {
  require_free_folder(out, model_files);
  Model model = open_model(flags);
  if (!model.lora) refuse("{} holds no adapter; give one as --adapter", flags.folder);
  model.lora->merge();
  model.pretrained.save(out);
  fmt::print("The model is in {}\n", out);
}

}  // namespace example
