#include "reel/nn/text_encoder.hpp"

#include <algorithm>

#include "layers/checks.hpp"
#include "layers/tree.hpp"
#include "models/initial_values.hpp"
#include "models/stack_options.hpp"
#include "models/task_head.hpp"
#include "models/text_decoder.hpp"
#include "models/token_models.hpp"
#include "reel/autograd.hpp"
#include "reel/modes.hpp"
#include "reel/ops/arithmetic.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/factories.hpp"
#include "reel/ops/views.hpp"

namespace reel::nn {

using namespace detail;

namespace {

TextEncoderOptions resolved(const Frame& /*frame*/, TextEncoderOptions o) {
  require_positive({{"vocab", o.vocab}});
  require_not_negative({{"max_length", o.max_length},
                        {"token_types", o.token_types},
                        {"decoder.depth", o.decoder.depth}});
  require(o.position_offset >= 0 && o.position_offset <= 1'000'000,
          "position_offset must be from 0 to 1000000, not {}", o.position_offset);
  require(o.position_offset == 0 || (o.max_length > 0 && !o.positions_after_padding),
          "position_offset needs a max_length, and no positions_after_padding");
  require_probability("embedding_dropout", o.embedding_dropout);
  require(!o.positions_after_padding || (o.padding_index && o.max_length > 0),
          "positions_after_padding needs a padding_index and a max_length");
  o.encoder = detail::resolved(o.encoder, false);
  require(!o.encoder.cross_attend, "cross_attend is set, but a TextEncoder has no context");
  resolve_head(o.head, o.head_layers, o.encoder.dim);
  return o;
}

std::optional<Embedding> table_of_positions(const Scope& scope, const TextEncoderOptions& o) {
  if (!o.positions_after_padding) {
    return position_table(scope, o.max_length + o.position_offset, o.encoder.dim, {});
  }
  return Embedding(scope, o.max_length + *o.padding_index + 1, o.encoder.dim,
                   {.padding_index = o.padding_index});
}

/// Each token's row of the position table. In RoBERTa's way of counting, a padding token within a
/// text has the padding's own row, and is not counted.
std::vector<Dim> position_rows(const PackedTokens& tokens, const TextEncoderOptions& o) {
  const Dim padding = o.positions_after_padding ? *o.padding_index : -1;
  std::vector<Dim> rows;
  rows.reserve(tokens.ids().size());
  for (Dim i = 0; i < tokens.size(); ++i) {
    Dim position = padding + o.position_offset;
    for (Dim at = tokens.boundaries()[i]; at < tokens.boundaries()[i + 1]; ++at) {
      rows.push_back(tokens.ids()[at] == padding ? padding : ++position);
    }
  }
  return rows;
}

void check_lengths(const PackedTokens& tokens, Dim max_length) {
  require(tokens.size() > 0, "there are no sequences");
  for (Dim i = 0; i < tokens.size() && max_length > 0; ++i) {
    const Dim length = tokens.boundaries()[i + 1] - tokens.boundaries()[i];
    require(length <= max_length, "sequence {} has {} tokens, more than max_length {}", i, length,
            max_length);
  }
}

}  // namespace

void PackedTokens::add(const std::vector<Dim>& ids, const std::vector<Dim>& types, Dim unpooled,
                       Where where) {
  const Frame frame("PackedTokens::add", where);
  require(!ids.empty(), "a sequence needs at least one token");
  require(types.empty() || types.size() == ids.size(), "there are {} types for {} ids",
          types.size(), ids.size());
  require(unpooled >= 0 && unpooled < std::ssize(ids),
          "unpooled must leave at least one of the {} tokens, but is {}", ids.size(), unpooled);
  // Room comes first, so that running out of memory changes nothing.
  const auto make_room = [](std::vector<Dim>& list, std::size_t more) {
    if (list.size() + more > list.capacity()) list.reserve(2 * list.size() + more);
  };
  make_room(ids_, ids.size());
  make_room(types_, ids.size());
  make_room(boundaries_, 1);
  make_room(unpooled_, 1);
  ids_.insert(ids_.end(), ids.begin(), ids.end());
  types_.insert(types_.end(), types.begin(), types.end());
  types_.resize(ids_.size());
  boundaries_.push_back(std::ssize(ids_));
  unpooled_.push_back(unpooled);
}

TextEncoder::TextEncoder(const Scope& scope, const TextEncoderOptions& options, Where where)
    : Module(scope, "TextEncoder"),
      options_(resolved(enter(where), options)),
      tokens_(scope["tokens"], options.vocab, options.encoder.dim,
              {.padding_index = options.padding_index}, where),
      positions_(table_of_positions(scope["positions"], options_)),
      types_(position_table(scope["types"], options.token_types, options.encoder.dim, where)),
      norm_(scope["norm"], options.encoder.dim, layer_norm_of(options.encoder), where),
      dropout_(scope["dropout"], options.embedding_dropout, where),
      encoder_(scope["encoder"], options.encoder, where) {
  const Frame frame = enter(where);
  const Head& head = options_.head;
  task_head_ =
      std::make_shared<const TaskHead>(scope[task_head_name], options.encoder.dim,
                                       head.task == Task::answer ? 2 : std::ssize(head.labels),
                                       options_.head_layers, layer_norm_of(options.encoder));
  if (head.task == Task::mask) {
    head_.emplace(scope["head"], task_head_->output_dim(), options.vocab,
                  LinearOptions{.bias = options.head_layers.logit_bias,
                                .tied_weight = options.tie ? tokens_.weight() : Tensor()});
  }
  const auto decoder =
      options.decoder.depth > 0 ? std::make_shared<TextDecoder>(scope, options_) : nullptr;
  decoder_ = decoder;
  initialize_as_bert(*this);
  start_variants(encoder_);
  if (decoder) start_variants(decoder->stack());
  if (options.padding_index && !scope.is_blank() && !scope.is_fetched("tokens.weight")) {
    assign(select(detach(tokens_.weight()), 0, *options.padding_index), 0);
  }
}

Tensor TextEncoder::encode(const PackedTokens& tokens, const Tensor& embeddings,
                           const std::vector<Dim>* rows, const Pass& pass) const {
  require(task_head_ != nullptr, "the module has been moved from");
  check_lengths(tokens, options_.max_length);
  const BatchInvariant invariant;
  const auto tensor_of = [device = tokens_.weight().device()](const std::vector<Dim>& values) {
    return to_device(from_values(values), device);
  };
  Tensor x = embeddings.defined() ? embeddings : tokens_(tensor_of(tokens.ids()));
  const Shape shape{std::ssize(tokens.ids()), options_.encoder.dim};
  require(x.shape() == shape && x.dtype() == scope().options().dtype,
          "the embeddings must be {} {}, not {} {}", scope().options().dtype, shape, x.dtype(),
          x.shape());
  if (types_) x = x + (*types_)(tensor_of(tokens.types()));
  const Tensor places = positions_ ? tensor_of(position_rows(tokens, options_)) : Tensor();
  if (positions_) x = x + (*positions_)(places);
  x = unsqueeze(dropout_(norm_(x), pass), 0);
  const StackInputs inputs{.boundaries = tensor_of(tokens.boundaries()),
                           .rows = rows != nullptr ? tensor_of(*rows) : Tensor()};
  if (!decoder_) return squeeze(encoder_(x, pass, inputs), 0);
  const Tensor encoded = encoder_(x, pass, {.boundaries = inputs.boundaries});
  const Tensor shifted = tokens_(tensor_of(decoder_->shifted(tokens)));
  return squeeze((*decoder_)(shifted, places, encoded, pass, inputs), 0);
}

Tensor TextEncoder::apply_head(const Tensor& x, const Pass& pass) const {
  const BatchInvariant invariant;
  const Tensor y = (*task_head_)(x, pass);
  return head_ ? (*head_)(y, pass) : y;
}

Tensor TextEncoder::operator()(const PackedTokens& tokens, const Pass& pass, Where where) const {
  return (*this)(tokens, Tensor(), pass, where);
}

Tensor TextEncoder::operator()(const PackedTokens& tokens, const Tensor& embeddings,
                               const Pass& pass, Where where) const {
  const Frame frame = enter(where);
  const Task task = options_.head.task;
  if (!is_pooled(task)) return apply_head(encode(tokens, embeddings, nullptr, pass), pass);

  std::vector<Dim> starts(tokens.size());
  for (Dim i = 0; i < tokens.size(); ++i) {
    starts[i] = tokens.boundaries()[i] + (task == Task::embed ? tokens.unpooled()[i] : 0);
  }
  const std::vector<Pooling>& modes = options_.head_layers.pooling;
  if (modes == std::vector{Pooling::last}) {
    for (Dim i = 0; i < tokens.size(); ++i) starts[i] = tokens.boundaries()[i + 1] - 1;
  }
  return apply_head(
      modes == std::vector{Pooling::first} || modes == std::vector{Pooling::last}
          ? encode(tokens, embeddings, &starts, pass)
          : pool(encode(tokens, embeddings, nullptr, pass), tokens.boundaries(), starts, modes),
      pass);
}

Tensor TextEncoder::at(const PackedTokens& tokens, const std::vector<Dim>& rows, const Pass& pass,
                       Where where) const {
  const Frame frame = enter(where);
  require(!is_pooled(options_.head.task),
          "the head has an output for each sequence, and none for single tokens");
  for (const Dim row : rows) {
    require(row >= 0 && row < std::ssize(tokens.ids()), "row {} is not among the {} tokens", row,
            tokens.ids().size());
  }
  return apply_head(encode(tokens, {}, &rows, pass), pass);
}

Tensor TextEncoder::hidden(const PackedTokens& tokens, const Pass& pass, Where where) const {
  return hidden(tokens, Tensor(), pass, where);
}

Tensor TextEncoder::hidden(const PackedTokens& tokens, const Tensor& embeddings, const Pass& pass,
                           Where where) const {
  const Frame frame = enter(where);
  return encode(tokens, embeddings, nullptr, pass);
}

Dim TextEncoder::output_dim() const {
  require(task_head_ != nullptr, "the module has been moved from");
  return head_ ? options_.vocab : task_head_->output_dim();
}

}  // namespace reel::nn
