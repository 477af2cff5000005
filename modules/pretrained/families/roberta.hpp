#pragma once

#include "pretrained/bert_like.hpp"

namespace reel::nn::detail {

Architecture read_roberta(const Settings& config);

}  // namespace reel::nn::detail
