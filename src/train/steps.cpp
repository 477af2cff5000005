#include "train/steps.hpp"

#include "core/require.hpp"
#include "reel/autograd.hpp"

namespace reel::detail {

void run_steps(train::Run& run, optim::Optimizer& optimizer, const NamedTensors& parameters,
               Key seed, const TrainingSteps& steps) {
  while (run.next()) {
    const nn::Pass pass = nn::Pass::training(seed.fold(run.step()));
    Gradients gradients;
    double loss = 0;
    for (const auto& part : steps.loss(run.step(), pass)) {
      const Tensor share = part();
      backward(share, parameters, {.into = &gradients});
      loss += share.item<double>();
    }
    clip_norm(gradients, 1.0);
    optimizer.step(gradients, steps.schedule(run.step()));
    run.log("loss", loss);
    if (steps.after_step) steps.after_step();
  }
}

std::optional<nn::Lora> prepare_parameters(nn::Pretrained& pretrained,
                                           const std::optional<nn::LoraOptions>& options) {
  std::optional<nn::Lora> lora = pretrained.take_adapter();
  if (options) return lora ? std::move(lora) : nn::Lora(pretrained.model<nn::Module>(), *options);
  for (const NamedTensor& entry : pretrained.model<nn::Module>().parameters()) {
    require(!is_storage_only(entry.tensor.dtype()),
            "the model's {} weights are frozen; add --lora, or train them all with --weights f32",
            entry.tensor.dtype());
  }
  if (lora) lora->merge();
  pretrained.model<nn::Module>().unfreeze();
  return std::nullopt;
}

std::vector<std::string> saved_names(bool is_adapter) {
  if (is_adapter) return {"adapter_config.json", "adapter_model.safetensors"};
  return {"config.json", "model.safetensors"};
}

void claim_saved_names(const nn::Pretrained& pretrained, bool is_adapter, const std::string& out,
                       std::vector<std::string>& outputs) {
  const std::vector<std::string> names =
      is_adapter ? pretrained.check_save_adapter(out) : pretrained.check_save(out);
  if (names.empty() || train::saved_identity(out)) return;
  outputs.insert(outputs.end(), names.begin(), names.end());
}

}  // namespace reel::detail
