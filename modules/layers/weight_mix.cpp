// The mix is that of llama.cpp's files of the same name, with Q4_K as its Q4_K_M.
#include "layers/weight_mix.hpp"

#include <algorithm>
#include <array>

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

/// The K-quants, each with what takes its place in rows that are no whole blocks of 256.
constexpr auto k_quants = std::to_array<std::pair<DType, DType>>({
    {DType::q4_k, DType::q5_0},
    {DType::q5_k, DType::q5_1},
    {DType::q6_k, DType::q8_0},
});

DType with_short_blocks(DType dtype) {
  const auto* row = std::ranges::find(k_quants, dtype, &std::pair<DType, DType>::first);
  return row != k_quants.end() ? row->second : dtype;
}

}  // namespace

std::map<std::string, DType> weight_mix(const std::vector<LayerWeight>& weights, DType dtype) {
  std::map<std::string_view, Dim> counts;
  for (const LayerWeight& weight : weights) ++counts[layer_name(weight)];
  const bool is_k_quant = with_short_blocks(dtype) != dtype;
  std::map<std::string_view, Dim> places;
  std::map<std::string, DType> mix;
  for (const LayerWeight& weight : weights) {
    const std::string_view layer = layer_name(weight);
    const Dim place = places[layer]++;
    const bool is_small_table =
        layer.ends_with("positions") || layer == "types" || layer == "relative_bias";
    // Rounding a router would change its choices of experts, and save next to nothing.
    if (is_small_table || layer == "router" || is_in_task_head(weight.name)) continue;
    const bool needs_more =
        weight.is_table || layer == "head" ||
        (is_k_quant && (layer == "value" || layer == "down") && is_sensitive(place, counts[layer]));
    DType own = needs_more ? wider_of(dtype, DType::q6_k) : dtype;
    if (weight.in % block_length(own) != 0) own = with_short_blocks(own);
    if (weight.in % block_length(own) == 0) mix[weight.name] = own;
  }
  return mix;
}

}  // namespace reel::nn::detail
