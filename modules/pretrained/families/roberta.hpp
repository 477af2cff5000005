#pragma once

#include "pretrained/bert_like.hpp"

namespace reel::nn::detail {

Architecture read_roberta(const Settings& config);
nlohmann::json write_roberta(const TextEncoderOptions& model, Dim length);

}  // namespace reel::nn::detail
