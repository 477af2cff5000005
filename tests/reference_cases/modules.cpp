// The kinds of tests/reference/modules.py.
#include "reference_cases/call.hpp"
#include "reference_cases/variants.hpp"

namespace reel::reference {
namespace {

using namespace nn;

const std::map<std::string, Activation> activations{
    {"linear", Activation::linear},
    {"relu", Activation::relu},
    {"relu_squared", Activation::relu_squared},
    {"gelu", Activation::gelu},
    {"gelu_tanh", Activation::gelu_tanh},
    {"silu", Activation::silu},
    {"sigmoid", Activation::sigmoid},
    {"tanh", Activation::tanh},
    {"softplus", Activation::softplus},
    {"softmax", Activation::softmax},
};

Outputs run_dense(Call& c) {
  DenseOptions options;
  c.read("activation", options.activation, activations);
  c.read("bias", options.bias);
  const Dim size = c.option<Dim>("size");
  const Tensor x = c.input("x");
  const Dense layer(c.root(), x.size(-1), size, options);
  c.load(layer);
  return layer(x);
}

Outputs run_feed_forward(Call& c) {
  FeedForwardOptions options;
  c.read("output_size", options.output_dim);
  c.read("activation", options.activation, activations);
  c.read("glu", options.glu);
  c.read("bias", options.bias);
  const Dim hidden = c.option<Dim>("hidden_size");
  const Tensor x = c.input("x");
  const FeedForward layer(c.root(), x.size(-1), hidden, options);
  c.load(layer);
  return layer(x, Pass::inference());
}

Outputs run_multihead_attention(Call& c) {
  const Tensor query = c.input("query");
  const Tensor key = c.input("key");
  const Tensor value = c.input("value");
  const Dim heads = c.option<Dim>("heads");
  // In the reference, the values' width does not follow qk_size.
  MultiheadAttentionOptions options{.key_dim = key.size(-1),
                                    .value_dim = value.size(-1),
                                    .value_head_dim = heads > 0 ? query.size(-1) / heads : 0};
  c.read("kv_heads", options.kv_heads);
  c.read("qk_size", options.head_dim);
  c.read("vo_size", options.value_head_dim);
  c.read("output_size", options.output_dim);
  c.read("query_bias", options.query_bias);
  c.read("key_bias", options.key_bias);
  c.read("value_bias", options.value_bias);
  c.read("output_bias", options.output_bias);
  AttentionInputs inputs{.allow = c.optional_input("allow")};
  c.read("causal", inputs.causal);
  const MultiheadAttention layer(c.root(), query.size(-1), heads, options);
  c.load(layer);
  return layer(query, key, value, Pass::inference(), inputs);
}

StackInputs stack_inputs(Call& c) {
  return {.mask = c.optional_input("mask"),
          .context = c.optional_input("context"),
          .context_mask = c.optional_input("context_mask"),
          .memories = read_memories(c)};
}

StackOptions stack_options(Call& c, const Tensor& context = {}) {
  StackOptions o{.dim = c.option<Dim>("dim"),
                 .depth = c.option<Dim>("depth"),
                 .heads = c.option<Dim>("heads")};
  c.read("head_dim", o.head_dim);
  c.read("value_head_dim", o.value_head_dim);
  c.read("kv_heads", o.kv_heads);
  c.read("attention_bias", o.attention_bias);
  c.read("qk_norm", o.qk_norm);
  c.read("window", o.window);
  c.read("positions", o.positions,
         std::map<std::string, Positions>{{"none", Positions::none},
                                          {"rotary", Positions::rotary},
                                          {"alibi", Positions::alibi},
                                          {"dynamic", Positions::dynamic},
                                          {"relative", Positions::relative}});
  c.read("rotary_base", o.rotary_base);
  c.read("rotary_dims", o.rotary_dims);
  c.read("relative_buckets", o.relative_buckets);
  c.read("relative_max_distance", o.relative_max_distance);
  c.read("ff_dim", o.ff_dim);
  c.read("activation", o.activation, activations);
  c.read("glu", o.glu);
  c.read("ff_bias", o.ff_bias);
  c.read("norm", o.norm,
         std::map<std::string, Norm>{
             {"layer", Norm::layer}, {"rms", Norm::rms}, {"scale", Norm::scale}});
  c.read("norm_position", o.norm_position,
         std::map<std::string, NormPosition>{{"pre", NormPosition::pre},
                                             {"post", NormPosition::post},
                                             {"sandwich", NormPosition::sandwich}});
  c.read("norm_bias", o.norm_bias);
  c.read("norm_eps", o.norm_eps);
  c.read("cross_attend", o.cross_attend);
  c.read("only_cross", o.only_cross);
  c.read("macaron", o.macaron);
  c.read("sandwich_coef", o.sandwich_coef);
  c.read("custom_layers", o.custom_layers);
  c.read("residual_attn", o.residual_attn);
  c.read("cross_residual_attn", o.cross_residual_attn);
  read_variants(c, o);
  if (context.defined() && context.size(-1) != o.dim) o.context_dim = context.size(-1);
  return o;
}

void add_numbered(Outputs& outputs, const std::string& prefix, const std::vector<Tensor>& tensors) {
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    if (tensors[i].defined()) outputs.tensors[prefix + std::to_string(i)] = tensors[i];
  }
}

template <class Model>
Outputs run_stack(Call& c) {
  Trace trace;
  StackInputs inputs = stack_inputs(c);
  if (c.optional<bool>("return_hiddens").value_or(false)) inputs.trace = &trace;
  const Model model(c.root(), stack_options(c, inputs.context));
  c.load(model);
  Outputs outputs = model(c.input("x"), Pass::inference(), inputs);
  add_numbered(outputs, "hidden.", trace.hidden);
  add_numbered(outputs, "attention.", trace.attention);
  return outputs;
}

LanguageModel language_model(Call& c, const StackInputs& inputs) {
  LanguageModelOptions options{.vocab = c.option<Dim>("vocab"),
                               .decoder = stack_options(c, inputs.context)};
  c.read("max_length", options.max_length);
  c.read("tie", options.tie);
  LanguageModel model(c.root(), options);
  c.load(model);
  return model;
}

Outputs run_language_model(Call& c) {
  const StackInputs inputs = stack_inputs(c);
  return language_model(c, inputs)(c.input("ids"), Pass::inference(), inputs);
}

Outputs run_transformer(Call& c) {
  const TransformerMasks masks{.source = c.optional_input("source_mask")};
  const Transformer model(c.root(), {.vocab = c.option<Dim>("vocab"), .stack = stack_options(c)});
  c.load(model);
  return model(c.input("source"), c.input("target"), Pass::inference(), masks);
}

Outputs train_language_model(Call& c) {
  const optim::AdamWOptions options{.learning_rate = c.option<double>("learning_rate"),
                                    .weight_decay = c.option<double>("weight_decay")};
  const auto max_norm = c.option<double>("max_norm");
  const StackInputs inputs = stack_inputs(c);
  const LanguageModel model = language_model(c, inputs);
  optim::AdamW optimizer(model.parameters(), options);
  const Tensor batches = c.input("batches");
  std::vector<Tensor> losses;
  for (Dim step = 0; step < batches.size(0); ++step) {
    const Tensor ids = select(batches, 0, step);
    const Tensor logits = model(slice(ids, 1, 0, -1), Pass::inference(), inputs);
    const Tensor loss = cross_entropy(logits, slice(ids, 1, 1, ids.size(1)));
    Gradients gradients = backward(loss, model.parameters());
    clip_norm(gradients, max_norm);
    optimizer.step(gradients);
    losses.push_back(detach(loss));
  }
  return stack(losses, 0);
}

}  // namespace

Kinds module_kinds() {
  return {
      {"Dense", run_dense},
      {"FeedForward", run_feed_forward},
      {"MultiheadAttention", run_multihead_attention},
      {"Encoder", run_stack<Encoder>},
      {"Decoder", run_stack<Decoder>},
      {"LanguageModel", run_language_model},
      {"Transformer", run_transformer},
      {"train_language_model", train_language_model},
  };
}

}  // namespace reel::reference
