#pragma once

#include "images.hpp"

namespace example {

inline constexpr Dim code_size = 32;

/// Lets every place of a feature map [batch, channels, height, width] look at every other.
struct MapAttention : nn::Module {
  nn::MultiheadAttention attention;

  MapAttention(const nn::Scope& scope, const reel::Shape& input)
      : Module(scope, "MapAttention"), attention(scope["attention"], input[0], 1) {}

  Tensor operator()(const Tensor& x, const nn::Pass& pass) const {
    const Tensor places = transpose(flatten(x, 2));  // [batch, height * width, channels]
    return x + reshape(transpose(attention(places, places, places, pass)), x.shape());
  }
};

/// From an image down to `code_size` numbers, and back up.
inline nn::Sequential make_autoencoder(const nn::Scope& scope) {
  constexpr Dim channels = 32;
  const reel::Shape map{channels, side / 4, side / 4};
  const nn::ConvLayerOptions by_two{.stride = 2, .padding = 1};
  const nn::Layer gelu = nn::activation(reel::Activation::gelu);
  const nn::Layer attention = nn::layer(
      "attention", [](const auto& place, const auto& input) { return MapAttention(place, input); });

  return {scope,
          {1, side, side},
          {
              nn::conv(channels / 2, {4, 4}, by_two),
              gelu,
              nn::conv(channels, {4, 4}, by_two),
              gelu,
              attention,
              nn::flatten(),
              nn::dense(code_size),
              nn::dense(map.numel(), reel::Activation::gelu),
              nn::reshape(map),
              nn::conv_transpose(channels / 2, {4, 4}, by_two),
              gelu,
              nn::conv_transpose(1, {4, 4}, by_two),
          }};
}

}  // namespace example
