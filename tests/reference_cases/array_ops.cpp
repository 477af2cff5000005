// The kinds of tests/reference/array_ops.py.
#include "reference_cases/call.hpp"

namespace reel::reference {
namespace {

Reduction reduction_of(Call& c) {
  Reduction reduction = Reduction::mean;
  c.read("reduction", reduction,
         std::map<std::string, Reduction>{{"sum", Reduction::sum}, {"none", Reduction::none}});
  return reduction;
}

bool flag(Call& c, const std::string& name) { return c.optional<bool>(name).value_or(false); }

InterpolateOptions interpolate_options(Call& c) {
  InterpolateOptions options{.align_corners = flag(c, "align_corners"),
                             .antialias = flag(c, "antialias")};
  c.read("mode", options.mode,
         std::map<std::string, Interpolation>{{"nearest", Interpolation::nearest},
                                              {"nearest_exact", Interpolation::nearest_exact},
                                              {"linear", Interpolation::linear},
                                              {"bicubic", Interpolation::bicubic}});
  return options;
}

Outputs run_sort(Call& c) {
  const TopK sorted = sort(c.input("x"), c.option<Dim>("axis"), {flag(c, "descending")});
  Outputs outputs;
  outputs.tensors = {{"values", sorted.values}, {"indices", sorted.indices}};
  return outputs;
}

Outputs run_batch_norm(Call& c) {
  BatchNormCallOptions options{.running = {c.optional_input("mean"), c.optional_input("variance")},
                               .training = flag(c, "training"),
                               .momentum = c.optional<double>("momentum").value_or(0.1)};
  c.read("eps", options.eps);
  Outputs outputs =
      batch_norm(c.input("x"), c.optional_input("weight"), c.optional_input("bias"), options);
  if (options.running.mean.defined()) {
    outputs.tensors.insert(
        {{"mean", options.running.mean}, {"variance", options.running.variance}});
  }
  return outputs;
}

}  // namespace

// A kind that is one expression of the call `c` and its input `x`.
#define ON_X(call)                 \
  [](Call& c) {                    \
    const Tensor x = c.input("x"); \
    return call;                   \
  }

Kinds array_kinds() {
  return {
      {"floor", ON_X(floor(x))},
      {"ceil", ON_X(ceil(x))},
      {"round", ON_X(round(x))},
      {"trunc", ON_X(trunc(x))},
      {"floor_divide", [](Call& c) { return floor_divide(c.input("a"), c.input("b")); }},
      {"remainder", [](Call& c) { return remainder(c.input("a"), c.input("b")); }},
      {"lerp", [](Call& c) { return lerp(c.input("a"), c.input("b"), c.input("weight")); }},

      {"prod", ON_X(prod(x, c.integers("axes"), {flag(c, "keep_dims")}))},
      {"stddev",
       ON_X(stddev(x, c.integers("axes"),
                   {flag(c, "keep_dims"), c.optional<double>("correction").value_or(1)}))},
      {"vector_norm",
       ON_X(vector_norm(x, c.integers("axes"),
                        {flag(c, "keep_dims"), c.optional<double>("order").value_or(2)}))},
      {"normalize", ON_X(normalize(x, c.option<Dim>("axis")))},
      {"cosine_similarity",
       [](Call& c) {
         return cosine_similarity(c.input("a"), c.input("b"), c.option<Dim>("axis"));
       }},

      {"sort", run_sort},
      {"argsort", ON_X(argsort(x, c.option<Dim>("axis"), {flag(c, "descending")}))},
      {"argmin", ON_X(argmin(x, c.option<Dim>("axis")))},
      {"nonzero", ON_X(nonzero(x))},
      {"masked_select", ON_X(masked_select(x, c.input("mask")))},
      {"masked_rows", ON_X(masked_rows(x, c.input("mask")))},
      {"index_add",
       ON_X(index_add(x, c.option<Dim>("axis"), c.input("indices"), c.input("source")))},
      {"repeat", ON_X(repeat(x, c.integers("counts")))},
      {"repeat_interleave",
       ON_X(repeat_interleave(x, c.option<Dim>("count"), c.option<Dim>("axis")))},
      {"roll", ON_X(roll(x, c.integers("shifts"), c.integers("axes")))},
      {"einsum", [](Call& c) { return einsum(c.option<std::string>("equation"), c.all_inputs()); }},

      {"soft_cross_entropy",
       [](Call& c) {
         return cross_entropy(c.input("logits"), c.input("targets"),
                              {.reduction = reduction_of(c),
                               .label_smoothing = c.optional<double>("label_smoothing").value_or(0),
                               .class_weight = c.optional_input("class_weight")});
       }},
      {"kl_divergence",
       ON_X(kl_divergence(x, c.input("targets"), {reduction_of(c), flag(c, "log_targets")}))},
      {"huber_loss", ON_X(huber_loss(x, c.input("targets"),
                                     {reduction_of(c), c.optional<double>("delta").value_or(1)}))},

      {"max_pool", ON_X(max_pool(x, c.integers("kernel"),
                                 {c.integers("stride"), c.integers("padding", 0),
                                  c.integers("dilation", 1), flag(c, "ceil_mode")}))},
      {"avg_pool",
       ON_X(avg_pool(x, c.integers("kernel"),
                     {c.integers("stride"), c.integers("padding", 0), flag(c, "ceil_mode"),
                      c.optional<bool>("count_padding").value_or(true)}))},
      {"adaptive_max_pool", ON_X(adaptive_max_pool(x, c.integers("size")))},
      {"adaptive_avg_pool", ON_X(adaptive_avg_pool(x, c.integers("size")))},
      {"interpolate", ON_X(interpolate(x, c.integers("size"), interpolate_options(c)))},
      {"upsample", ON_X(upsample(x, c.option<double>("factor"), interpolate_options(c)))},
      {"batch_norm", run_batch_norm},
      {"group_norm",
       ON_X(group_norm(x, c.option<Dim>("groups"), c.optional_input("weight"),
                       c.optional_input("bias"), c.optional<double>("eps").value_or(1e-5)))},
  };
}

#undef ON_X

}  // namespace reel::reference
