#include <filesystem>

#include "expect.hpp"

namespace reel::compatibility {
namespace {

const nn::StackOptions small{.dim = 8, .depth = 1, .heads = 2};

void use_stacks(const nn::Pass& pass) {
  const Tensor x = normal(Key(1), {2, 3, 8});
  const Tensor real = ones({2, 3}) > 0;
  const nn::Decoder decoder(nn::Scope::root(), {.dim = 8,
                                                .depth = 2,
                                                .heads = 2,
                                                .head_dim = 4,
                                                .value_head_dim = 3,
                                                .kv_heads = 1,
                                                .attention_bias = true,
                                                .attention_output_bias = false,
                                                .qk_norm = true,
                                                .window = 0,
                                                .windows = {2, 0},
                                                .positions = nn::Positions::rotary,
                                                .rotary_base = 100,
                                                .rotary_dims = 2,
                                                .rotary_scaling = {.factor = 2},
                                                .relative_buckets = 32,
                                                .relative_max_distance = 128,
                                                .ff_dim = 6,
                                                .activation = Activation::silu,
                                                .glu = true,
                                                .ff_bias = false,
                                                .norm = nn::Norm::rms,
                                                .norm_position = nn::NormPosition::sandwich,
                                                .norm_bias = true,
                                                .norm_eps = 1e-6,
                                                .cross_attend = true,
                                                .context_dim = 8,
                                                .only_cross = false,
                                                .macaron = true,
                                                .sandwich_coef = 0,
                                                .custom_layers = "",
                                                .residual_attn = true,
                                                .cross_residual_attn = true,
                                                .attention_dropout = 0.1,
                                                .ff_dropout = 0.1,
                                                .branch_dropout = 0.1,
                                                .layer_dropout = 0,
                                                .checkpoint = false});
  nn::Cache cache;
  nn::Trace trace;
  const nn::StackInputs inputs{.mask = real,
                               .allow = ones({3, 3}) > 0,
                               .positions = arange(0, 3),
                               .context = x,
                               .context_mask = real,
                               .cache = &cache,
                               .trace = &trace};
  expect_shape(decoder(x, pass, inputs), {2, 3, 8});
  nn::Cache copy = cache;
  copy.reorder(arange(0, 1));
  expect(copy.length() == 3 && trace.hidden.size() == 9 && trace.attention.size() == 8);

  for (const auto positions :
       {nn::Positions::none, nn::Positions::alibi, nn::Positions::relative}) {
    nn::Encoder encoder(nn::Scope::root(), small, Where());
    encoder = nn::Encoder(nn::Scope::root(), {.dim = 8,
                                              .depth = 1,
                                              .heads = 2,
                                              .positions = positions,
                                              .norm = nn::Norm::layer,
                                              .norm_position = nn::NormPosition::post});
    const nn::Stack& stack = encoder;
    expect(stack(x, pass).shape() == x.shape() && stack.options().ff_dim == 32);
  }
  expect(nn::Encoder(nn::Scope::root(), small).options().norm_position == nn::NormPosition::pre);
}

void use_lora(nn::LanguageModel& model, const Tensor& ids, const nn::Pass& pass) {
  nn::Lora made(model,
                nn::LoraOptions{.rank = 2, .alpha = 4, .dropout = 0.5, .targets = {"*.query"}});
  nn::Lora lora = std::move(made);
  const nn::LoraLayer layer = lora.layers().at(0);
  expect(lora.parameters().size() == 2 && lora.dropout() == 0.5 && layer.scale == 2);
  assign(layer.b, 1);
  const Tensor adapted = model(ids, pass);
  lora.merge();
  expect(is_near(model(ids, pass), adapted));
  const nn::Lora undo = nn::Lora::from_layers(
      model, {{.name = layer.name, .a = layer.a, .b = layer.b, .scale = 2}}, 0);
  expect(undo.parameters().contains("decoder.layers.0.attention.query.lora.a"));
}

}  // namespace

void use_models() {
  const nn::Pass pass = nn::Pass::inference();
  const Tensor ids = randint(Key(1), {2, 3}, 0, 5);
  use_stacks(pass);

  nn::LanguageModel model(
      nn::Scope::root(),
      nn::LanguageModelOptions{
          .vocab = 5, .max_length = 4, .decoder = small, .tie = false, .embedding_dropout = 0.1});
  expect(is_near(model(ids, pass, {}), model.logits(model.hidden(ids, pass, {}), pass)));
  expect(is_near(model.loss(ids, ids, pass, {}, {}), cross_entropy(model(ids, pass), ids)));
  expect(model.options().vocab == 5);
  use_lora(model, ids, pass);

  const nn::Transformer both(nn::Scope::root(), nn::TransformerOptions{.vocab = 5,
                                                                       .max_length = 4,
                                                                       .stack = small,
                                                                       .decoder_depth = 2,
                                                                       .embedding_dropout = 0.1});
  const nn::TransformerMasks masks{.source = ids >= 0, .target = ids >= 0};
  const Tensor logits = both(ids, ids, pass, masks);
  expect(is_near(both.decode(ids, pass, {.context = both.encode(ids, pass, {})}), logits));
  expect(is_near(both.loss(ids, ids, ids, pass, masks, {}), cross_entropy(logits, ids)));
  expect(both.options().decoder_depth == 2);
  expect(nn::transformer_base(9).stack.dim == 512 && nn::transformer_big(9).stack.dim == 1024);
}

void use_generation() {
  const nn::LanguageModel model(nn::Scope::root(), {.vocab = 256, .decoder = small});
  const nn::SamplingOptions greedy{.temperature = 0, .top_k = 5, .top_p = 0.9};
  expect(nn::sample(Key(1), from_values<float>({0, 1}), greedy), {1});
  std::atomic<bool> cancel = false;
  std::vector<Dim> seen;
  const nn::GenerateOptions options{.max_tokens = 3,
                                    .sampling = greedy,
                                    .repetition_penalty = 1,
                                    .end_tokens = {},
                                    .context_length = 8,
                                    .on_token =
                                        [&](Dim, Dim token) {
                                          seen.push_back(token);
                                          return true;
                                        },
                                    .cancel = &cancel};
  const nn::Continuation made = nn::generate(Key(1), model, {{1, 2}}, options).at(0);
  expect(made.tokens == seen && made.text.empty() && made.ending == nn::Ending::max_tokens);
  expect(made != nn::Continuation{});
  expect(nn::beam_search(model, {{1, 2}}, {.beam = 1, .max_tokens = {3}}).at(0).at(0).tokens ==
         seen);
  expect(nn::generate(Key(1), model, {{1, 2}}, {.sampling = greedy, .end_tokens = seen})
             .at(0)
             .ending == nn::Ending::end_token);

  const Tokenizer bytes = Tokenizer::train({}, {.merges = 0});
  const auto ending = [&](const nn::TextOptions& text) {
    return nn::generate(Key(1), model, bytes, {"a"}, options, text).at(0).ending;
  };
  const std::string text = nn::generate(Key(1), model, bytes, {"a"}, options).at(0).text;
  expect(ending({.stop_strings = {text}}) == nn::Ending::stop_string);
  expect(ending({.on_text = [](Dim, std::string_view) { return false; },
                 .encode = {},
                 .decode = {}}) == nn::Ending::cancelled);

  const nn::BeamStep step = [](const std::vector<nn::BeamRow>& rows) {
    expect(rows[0].sentence == 0 && (rows[0].parent == -1) == rows[0].tokens.empty());
    return expand(log(from_values<float>({0.5, 0.25, 0.25})), {std::ssize(rows), 3});
  };
  const nn::BeamOptions beam{.beam = 2,
                             .results = 2,
                             .length_penalty = nn::LengthPenalty::power,
                             .alpha = 1,
                             .end_tokens = {0},
                             .banned_tokens = {2},
                             .min_tokens = 1,
                             .max_tokens = {2},
                             .early_stopping = true,
                             .batch_size = 4};
  const nn::Hypotheses found = nn::beam_search(step, 1, beam).at(0);
  const nn::Hypothesis& best = found.at(0);
  expect(best.tokens == std::vector<Dim>{1} && best.ended);
  expect(from_values<double>({best.log_probability, best.score}), {-2.07944, -1.03972});
  const nn::Transformer both(nn::Scope::root(), {.vocab = 5, .stack = small});
  expect(nn::beam_search(
             both, {{1}, {2, 3}},
             {.length_penalty = nn::LengthPenalty::gnmt, .start_token = 0, .max_tokens = {2}})
             .size() == 2);
}

void use_pretrained(const std::string& files) {
  const nn::PretrainedOptions options{
      .dtype = DType::f32, .device = cpu(), .seed = 1, .checkpoint = true};
  nn::Pretrained tuned = nn::Pretrained::load(files + "/pretrained", options);
  expect(tuned.context_length() == 32 && tuned.end_tokens() == tuned.generate_options().end_tokens);
  const nn::Lora lora = tuned.load_adapter(files + "/adapter");
  tuned.save_adapter(lora, "adapter");
  expect(std::filesystem::exists("adapter/adapter_config.json"));
  nn::Pretrained::load(files + "/pretrained")
      .save("exported", nn::ExportOptions{.dtype = DType::bf16});
  const nn::Pretrained exported = nn::Pretrained::load("exported");
  expect(exported.model().options().vocab == tuned.model().options().vocab);
}

}  // namespace reel::compatibility
