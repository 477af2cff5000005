#include "reel/nn/image_encoder.hpp"

#include "layers/checks.hpp"
#include "layers/tree.hpp"
#include "models/initial_values.hpp"
#include "models/stack_options.hpp"
#include "models/task_head.hpp"
#include "reel/ops/arithmetic.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/factories.hpp"
#include "reel/ops/joining.hpp"
#include "reel/ops/resampling.hpp"
#include "reel/ops/views.hpp"

namespace reel::nn {

using namespace detail;

namespace {

ImageEncoderOptions resolved(const Frame& /*frame*/, ImageEncoderOptions o) {
  require_positive(
      {{"image_size", o.image_size}, {"patch_size", o.patch_size}, {"channels", o.channels}});
  require(o.patch_size <= o.image_size, "patch_size {} is over image_size {}", o.patch_size,
          o.image_size);
  require_probability("embedding_dropout", o.embedding_dropout);
  o.encoder = detail::resolved(o.encoder, false);
  require(!o.encoder.cross_attend, "cross_attend is set, but an ImageEncoder has no context");
  require(is_pooled(o.head.task), "a head on images embeds or classifies");
  if (o.head_layers.pooling.empty()) o.head_layers.pooling = {Pooling::first};
  resolve_head(o.head, o.head_layers, o.encoder.dim);
  return o;
}

Dim patches_in_a_row(const ImageEncoderOptions& o) { return o.image_size / o.patch_size; }

}  // namespace

ImageEncoder::ImageEncoder(const Scope& scope, const ImageEncoderOptions& options, Where where)
    : Module(scope, "ImageEncoder"),
      options_(resolved(enter(where), options)),
      patches_(scope["patches"], options.channels, options.encoder.dim,
               {options.patch_size, options.patch_size}, {.stride = options.patch_size}, where),
      class_token_(
          scope.parameter("class_token", {1, 1, options.encoder.dim}, init::normal(0.02), where)),
      positions_(
          scope.parameter("positions",
                          {1, 1 + product(patches_in_a_row(options), patches_in_a_row(options)),
                           options.encoder.dim},
                          init::normal(0.02), where)),
      dropout_(scope["dropout"], options.embedding_dropout, where),
      encoder_(scope["encoder"], options.encoder, where) {
  const Frame frame = enter(where);
  task_head_ = std::make_shared<const TaskHead>(
      scope[task_head_name], options.encoder.dim, std::ssize(options_.head.labels),
      options_.head_layers, layer_norm_of(options.encoder));
  initialize_as_bert(*this);
  start_variants(encoder_);
}

Tensor ImageEncoder::positions_for(Dim rows, Dim columns) const {
  Tensor table = cast(positions_, scope().options().dtype);
  const Dim side = patches_in_a_row(options_);
  if (rows == side && columns == side) return table;
  const Tensor grid = transpose(slice(table, 1, 1, table.size(1)), 1, 2);
  const Tensor resized = interpolate(reshape(grid, {1, -1, side, side}), {rows, columns},
                                     {.mode = Interpolation::bicubic});
  return concat({slice(table, 1, 0, 1), transpose(flatten(resized, 2, 3), 1, 2)}, 1);
}

Tensor ImageEncoder::embed(const Tensor& images, const Pass& pass) const {
  require(task_head_ != nullptr, "the module has been moved from");
  const Dim patch = options_.patch_size;
  require(is_floating(images.dtype()) && images.rank() == 4 &&
              images.size(1) == options_.channels && images.size(2) >= patch &&
              images.size(3) >= patch,
          "the images must be floating [batch, {}, height, width], of {} pixels a side or more, "
          "not {} {}",
          options_.channels, patch, images.dtype(), images.shape());
  const DType dtype = scope().options().dtype;
  const Tensor grid = patches_(cast(images, dtype));
  const Tensor first = expand(cast(class_token_, dtype), {grid.size(0), 1, grid.size(1)});
  const Tensor x = concat({first, transpose(flatten(grid, 2, 3), 1, 2)}, 1);
  return dropout_(x + positions_for(grid.size(2), grid.size(3)), pass);
}

Tensor ImageEncoder::hidden(const Tensor& images, const Pass& pass, Where where) const {
  const Frame frame = enter(where);
  return encoder_(embed(images, pass), pass);
}

Tensor ImageEncoder::operator()(const Tensor& images, const Pass& pass, Where where) const {
  const Frame frame = enter(where);
  const std::vector<Pooling>& modes = options_.head_layers.pooling;
  const bool needs_patches = modes != std::vector{Pooling::first};
  const Tensor x = encoder_(
      embed(images, pass), pass,
      {.rows = needs_patches ? Tensor() : zeros({1}, {DType::i64, scope().options().device})});
  std::vector<Tensor> pooled;
  pooled.reserve(modes.size());
  for (const Pooling mode : modes) {
    const Dim first = mode == Pooling::first ? 0 : 1;
    pooled.push_back(pool_sequence(slice(x, 1, first, x.size(1)), first, mode));
  }
  return (*task_head_)(concat(pooled, 1), pass);
}

Dim ImageEncoder::output_dim() const {
  require(task_head_ != nullptr, "the module has been moved from");
  return task_head_->output_dim();
}

}  // namespace reel::nn
