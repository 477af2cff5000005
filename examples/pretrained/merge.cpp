#include "common/checkpoints.hpp"
#include "model.hpp"

namespace example {

void merge_command(const ModelFlags& flags, const std::string& out) {
  if (holds_model(out)) refuse("{} holds a model already; choose another --out", out);
  Model model = open_model(flags);
  if (!model.lora) refuse("{} holds no adapter; give one as --adapter", flags.folder);
  model.lora->merge();
  model.pretrained.save(out);
  fmt::print("The model is in {}\n", out);
}

}  // namespace example
