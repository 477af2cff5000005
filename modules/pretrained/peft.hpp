#pragma once

#include "pretrained/folder.hpp"
#include "reel/nn/lora.hpp"

// Adapters in PEFT's format.
namespace reel::nn::detail {

/// What PEFT calls a module's matrix `letter`, which is A or B.
inline std::string peft_name(const StoredModule& module, char letter) {
  return "base_model.model." + module.name + ".lora_" + letter + ".weight";
}

void write_adapter(const ModelFolder& source, const Lora& lora, const std::string& folder);
Lora read_adapter(const ModelFolder& source, Module& model, const std::string& folder);

}  // namespace reel::nn::detail
