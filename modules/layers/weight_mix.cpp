// The mix is that of llama.cpp's files of the same name, with Q4_K as its Q4_K_M.
#include "layers/weight_mix.hpp"

#include <algorithm>

#include "layers/tree.hpp"

namespace reel::nn::detail {
namespace {

std::string_view layer_name(const LayerWeight& weight) {
  const std::string_view path = parent_path(weight.name);
  return path.substr(path.rfind('.') + 1);
}

/// Of `count` layers of a kind, those in the first and the last eighth, and every third between.
bool is_sensitive(Dim place, Dim count) {
  return place < count / 8 || place >= 7 * count / 8 || (place - count / 8) % 3 == 2;
}

DType with_short_blocks(DType dtype) {
  switch (dtype) {
    case DType::q4_k: return DType::q5_0;
    case DType::q5_k: return DType::q5_1;
    case DType::q6_k: return DType::q8_0;
    default: return dtype;
  }
}

}  // namespace

std::map<std::string, DType> weight_mix(const std::vector<LayerWeight>& weights, DType dtype) {
  std::map<std::string_view, Dim> counts;
  for (const LayerWeight& weight : weights) ++counts[layer_name(weight)];
  std::map<std::string_view, Dim> places;
  std::map<std::string, DType> mix;
  for (const LayerWeight& weight : weights) {
    const std::string_view layer = layer_name(weight);
    const Dim place = places[layer]++;
    const bool is_small_table =
        layer.ends_with("positions") || layer == "types" || layer == "relative_bias";
    if (is_small_table || is_in_task_head(weight.name)) continue;
    const bool needs_more = weight.is_table || layer == "head" ||
                            (block_length(dtype) == 256 && (layer == "value" || layer == "down") &&
                             is_sensitive(place, counts[layer]));
    DType own = needs_more ? wider_of(dtype, DType::q6_k) : dtype;
    if (weight.in % block_length(own) != 0) own = with_short_blocks(own);
    if (weight.in % block_length(own) == 0) mix[weight.name] = own;
  }
  return mix;
}

}  // namespace reel::nn::detail
