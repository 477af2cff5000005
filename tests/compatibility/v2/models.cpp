#include "expect.hpp"

namespace reel::compatibility::v2 {
namespace {

void use_recurrent_layers(const nn::Scope& root, const nn::Pass& pass) {
  const Tensor x = normal(Key(1), {2, 3, 4});
  const nn::GRU gru(root["gru"], 4, 5,
                    {.layers = 2, .bias = true, .dropout = 0.1, .bidirectional = true});
  expect_shape(gru(x, pass).output, {2, 3, 10});
  const nn::LSTM lstm(root["lstm"], 4, 5);
  const nn::RecurrentState state = lstm(x, pass).state;
  const nn::RecurrentOutputs held =
      lstm(x, pass, {.state = state, .mask = zeros({2, 3}, {DType::boolean})});
  expect(is_near(held.state.cell, state.cell) && is_near(held.state.hidden, state.hidden));

  const nn::MixtureOfExperts experts(
      root["experts"], 4, 6, 3, {.top_k = 2, .normalize = true, .balance_weight = 1, .expert = {}});
  const nn::Routing routing = experts.route(x, pass);
  expect(routing.probabilities.size(-1) == 3 && routing.experts.shape() == routing.weights.shape());
  expect(is_near(experts(x, pass), experts.mix(x, routing, pass)));
  pass.add_loss(ones({}));
  expect(is_near(pass.total_loss(zeros({})), nn::balancing_loss(routing) + 1));

  const nn::Sequential row(
      root["row"], {3, 4},
      {nn::gru(4), nn::mixture_of_experts(4, 2), nn::lstm(2, {}, nn::RecurrentSteps::last)});
  expect_shape(row(x, pass), {2, 2});
  const nn::Linear layer(root["linear"], 4, 4);
  const nn::FeedForward feed(
      root["feed"], 4, 4,
      {.glu = true,
       .variants = {.glu_multiplier = true, .hidden_norm = true, .zero_init_output = true}});
  expect(is_near(layer.add_to(x, x, pass), x + layer(x)) && is_near(feed.add_to(x, x, pass), x));
  const nn::ScaleNorm norm(root["norm"], 4, {.eps = 1e-5});
  expect(is_near(norm(x), normalize(x) * norm.weight()));
}

void use_image_layers(const nn::Scope& root, const nn::Pass& pass) {
  const Tensor x = normal(Key(1), {2, 2, 4, 4});
  const nn::BatchNorm batch(
      root["batch"], 2,
      {.eps = 1e-5, .momentum = 0.1, .weight = true, .bias = true, .track_running_stats = true});
  const nn::GroupNorm group(root["group"], 1, 2, {.eps = 1e-5, .weight = true, .bias = true});
  expect_shape(group(batch(x, pass)), x.shape());
  expect(batch.running().batches + batch.weight().size(0) + group.bias().size(0), {5});
  expect(is_near(nn::MaxPool(root["a"], {2, 2})(x), nn::AdaptiveMaxPool(root["b"], {2, 2})(x)));
  expect(is_near(nn::AvgPool(root["c"], {2, 2})(x), nn::AdaptiveAvgPool(root["d"], {2, 2})(x)));
  expect_shape(nn::Upsample(root["e"], 2)(x), {2, 2, 8, 8});
  const nn::Sequential row(
      root["images"], {2, 4, 4},
      {nn::batch_norm(), nn::group_norm(1), nn::max_pool({2, 2}), nn::upsample(4),
       nn::avg_pool({2, 2}), nn::adaptive_max_pool({2, 2}), nn::adaptive_avg_pool({1, 1})});
  expect_shape(row(x, pass), {2, 2, 1, 1});
}

void use_stack_inputs(const nn::Pass& pass) {
  const nn::Decoder stack(nn::Scope::root(),
                          {.dim = 4,
                           .depth = 1,
                           .heads = 2,
                           .scores = {.scale = 1, .soft_cap = 5},
                           .norm_weights = {.zero_centered = false, .learned = false},
                           .per_layer = {{.scale = 2,
                                          .rotary = true,
                                          .rotary_base = {},
                                          .rotary_scaling = {},
                                          .norm = true,
                                          .branch_dropout = 0}}});
  const Tensor x = normal(Key(1), {1, 4, 4});
  nn::Memories next;
  const Tensor first = stack(slice(x, 1, 0, 2), pass, {.next_memories = &next});
  expect(is_near(
      stack(x, pass,
            {.boundaries = arange(0, 3) * 2, .rows = arange(0, 2), .context_is_packed = false}),
      first));
  expect_shape(stack(x, pass, {.memories = {.hidden = next.hidden, .mask = {}}}), {1, 4, 4});
}

void use_token_models(const nn::Pass& pass) {
  const nn::StackOptions stack{.dim = 4, .depth = 1, .heads = 2};
  const nn::LanguageModelOptions options{
      .vocab = 5, .decoder = stack, .padding_index = 0, .embedding_scale = 2, .logit_soft_cap = 9};
  const nn::LanguageModel model(nn::Scope::root(), options);
  const Tensor ids = from_values<Dim>({1, 2}, {1, 2});
  expect(is_near(model(model.tokens()(ids), pass), model(ids, pass)));
  expect(model.positions() == nullptr && model.head().weight().is(model.tokens().weight()) &&
         model.decoder().options().depth == 1);
  const nn::Scope root =
      nn::Scope::root({.seed = 9, .source = nn::fetch_from(model.state()), .keep_narrow = true});
  const nn::LanguageModel twin(root, options);
  expect(root.is_fetched("tokens.weight") && root.end_source().empty());
  expect(is_near(twin(ids, pass), model(ids, pass)));

  const nn::Transformer pair(nn::Scope::root(), {.vocab = 5,
                                                 .max_length = 2,
                                                 .stack = stack,
                                                 .tokens = {.scale = 1,
                                                            .sinusoids = false,
                                                            .position_offset = 2,
                                                            .norm = true,
                                                            .padding_index = 0,
                                                            .output_dropout = 0.1,
                                                            .output_scale = 0.5,
                                                            .tie = false}});
  expect(pair.head() != nullptr && pair.source_positions() != nullptr &&
         pair.target_positions() != nullptr);
  expect(pair.tokens().weight().size(0) == 5 &&
         pair.encoder().options().depth == pair.decoder().options().depth);
}

void use_encoders(const nn::Pass& pass) {
  const nn::StackOptions stack{.dim = 4, .depth = 1, .heads = 2};
  nn::PackedTokens tokens;
  tokens.add({1, 2}, {0, 1}, 1);
  tokens.add({3});
  expect(tokens.size() == 2 && tokens.ids().size() == tokens.types().size() &&
         tokens.boundaries()[1] == 2 && tokens.unpooled()[0] == 1);
  using nn::Pooling;
  const nn::TextEncoder text(
      nn::Scope::root(),
      {.vocab = 5,
       .max_length = 4,
       .encoder = stack,
       .head = {.task = nn::Task::embed},
       .head_layers = {.pooling = {Pooling::first, Pooling::max, Pooling::mean,
                                   Pooling::mean_sqrt_length, Pooling::weighted_mean,
                                   Pooling::last},
                       .input_dropout = 0,
                       .dense = {{.dim = 3, .activation = Activation::tanh, .bias = true}},
                       .norm = false,
                       .dropout = 0,
                       .normalize = true,
                       .logit_bias = true},
       .token_types = 2,
       .embedding_dropout = 0,
       .padding_index = 0,
       .positions_after_padding = true,
       .tie = true,
       .position_offset = 0,
       .decoder = {.depth = 0, .start_token = 0}});
  expect(vector_norm(text(tokens, pass), {1}), {1, 1});
  const Tensor rows = text.tokens()(from_values(tokens.ids()));
  expect(is_near(text.hidden(tokens, rows, pass), text.hidden(tokens, pass)) &&
         is_near(text(tokens, rows, pass), text(tokens, pass)));
  expect(text.output_dim() == 3 && text.positions() != nullptr && text.types() != nullptr &&
         text.encoder().options().dim == 4);
  const nn::TextEncoder masked(nn::Scope::root(),
                               {.vocab = 5, .encoder = stack, .head = {nn::Task::mask}});
  expect_shape(masked.at(tokens, {1}, pass), {1, 5});

  const nn::ImageEncoder image(nn::Scope::root(), {.image_size = 4,
                                                   .patch_size = 2,
                                                   .encoder = stack,
                                                   .head = {.task = nn::Task::classify,
                                                            .labels = {"a", "b"},
                                                            .problem = nn::Problem::multi_label},
                                                   .head_layers = {},
                                                   .channels = 1,
                                                   .embedding_dropout = 0});
  expect_shape(image(zeros({3, 1, 4, 4}), pass), {3, image.output_dim()});
  expect_shape(image.hidden(zeros({3, 1, 4, 4}), pass), {3, 5, 4});

  const nn::SpeechTransformer speech(nn::Scope::root(), {.vocab = 5,
                                                         .max_length = 2,
                                                         .mels = 3,
                                                         .frames = 4,
                                                         .stack = stack,
                                                         .decoder_depth = 2,
                                                         .embedding_dropout = 0,
                                                         .padding_index = 0,
                                                         .tie = true});
  const Tensor features = ones({1, 3, 4});
  const Tensor ids = from_values<Dim>({1, 2}, {1, 2});
  const Tensor logits = speech.decode(ids, pass, {.context = speech.encode(features, pass)});
  expect(is_near(speech(features, ids, pass), logits));
  expect(is_near(speech.loss(features, ids, ids, pass), cross_entropy(logits, ids)));
}

}  // namespace

void use_layers() {
  const nn::Scope root = nn::Scope::root();
  use_recurrent_layers(root, nn::Pass::training(Key(1)));
  use_image_layers(root, nn::Pass::training(Key(1)));
}

void use_models() {
  const nn::Pass pass = nn::Pass::inference();
  use_stack_inputs(pass);
  use_token_models(pass);
  use_encoders(pass);
}

}  // namespace reel::compatibility::v2
