// The kinds of tests/reference/ops.py, but for `optimize`.
#include <array>
#include <limits>

#include "reference_cases/call.hpp"

namespace reel::reference {
namespace {

using Function = Kinds::mapped_type;

Function unary(Tensor (*op)(const Tensor&, Where)) {
  return [op](Call& c) { return op(c.input("x"), {}); };
}

Function binary(Tensor (*op)(const Operand&, const Operand&)) {
  return [op](Call& c) { return op(c.input("a"), c.input("b")); };
}

template <class Parameter>
Function with_option(Tensor (*op)(const Tensor&, Parameter, Where), const std::string& name) {
  return [op, name](Call& c) { return op(c.input("x"), c.option<Parameter>(name), {}); };
}

Function with_integers(Tensor (*op)(const Tensor&, const Shape&, Where), const std::string& name) {
  return [op, name](Call& c) { return op(c.input("x"), c.integers(name), {}); };
}

Function triangle(Tensor (*op)(const Tensor&, Dim, Where)) {
  return [op](Call& c) { return op(c.input("x"), c.optional<Dim>("diagonal").value_or(0), {}); };
}

Function joining(Tensor (*op)(const std::vector<Tensor>&, Dim, Where)) {
  return [op](Call& c) { return op(c.all_inputs(), c.option<Dim>("axis"), {}); };
}

Function indexing(Tensor (*op)(const Tensor&, Dim, const Tensor&, Where)) {
  return [op](Call& c) { return op(c.input("x"), c.option<Dim>("axis"), c.input("indices"), {}); };
}

template <class Options>
Function reduction(Tensor (*op)(const Tensor&, const Axes&, Options, Where)) {
  return [op](Call& c) {
    Options options;
    c.read("keep_dims", options.keep_dims);
    if constexpr (std::is_same_v<Options, VarOptions>) c.read("correction", options.correction);
    return op(c.input("x"), c.integers("axes"), options, {});
  };
}

const std::map<std::string, Reduction> reductions{
    {"mean", Reduction::mean}, {"sum", Reduction::sum}, {"none", Reduction::none}};

Function loss(Tensor (*op)(const Tensor&, const Tensor&, LossOptions, Where), const char* input) {
  return [op, input](Call& c) {
    LossOptions options;
    c.read("reduction", options.reduction, reductions);
    return op(c.input(input), c.input("targets"), options, {});
  };
}

/// A name, one width, or for each axis a width or a pair of them.
Padding padding_of(const Json& padding) {
  if (padding == "same") return Padding::same();
  if (padding == "same_lower") return Padding::same_lower();
  if (padding == "valid") return 0;
  if (!padding.is_array()) return padding.get<Dim>();
  PerAxis before;
  PerAxis after;
  for (const Json& axis : padding) {
    before.push_back((axis.is_array() ? axis.at(0) : axis).get<Dim>());
    after.push_back((axis.is_array() ? axis.at(1) : axis).get<Dim>());
  }
  return Padding::uneven(before, after);
}

Function convolution(decltype(&reel::conv) op) {
  return [op](Call& c) {
    ConvOptions options{.stride = c.integers("stride", 1),
                        .padding = padding_of(c.optional<Json>("padding").value_or(0)),
                        .output_padding = c.integers("output_padding", 0),
                        .dilation = c.integers("dilation", 1)};
    c.read("groups", options.groups);
    c.read("padding_mode", options.padding_mode,
           std::map<std::string, PaddingMode>{{"zeros", PaddingMode::zeros},
                                              {"reflect", PaddingMode::reflect},
                                              {"replicate", PaddingMode::replicate},
                                              {"circular", PaddingMode::circular}});
    return op(c.input("x"), c.input("weight"), c.optional_input("bias"), options, {});
  };
}

NormOptions norm_options(Call& c) {
  NormOptions options;
  c.read("trailing_axes", options.trailing_axes);
  c.read("eps", options.eps);
  return options;
}

Outputs run_clamp(Call& c) {
  const double infinity = std::numeric_limits<double>::infinity();
  return clamp(c.input("x"), c.optional<double>("min").value_or(-infinity),
               c.optional<double>("max").value_or(infinity));
}

Outputs run_topk(Call& c) {
  const TopK top = topk(c.input("x"), c.option<Dim>("k"), c.option<Dim>("axis"));
  Outputs outputs;
  outputs.tensors = {{"values", top.values}, {"indices", top.indices}};
  return outputs;
}

Outputs run_slice(Call& c) {
  return slice(c.input("x"), c.option<Dim>("axis"), c.optional<Dim>("start").value_or(0),
               c.optional<Dim>("stop").value_or(std::numeric_limits<Dim>::max()),
               c.optional<Dim>("step").value_or(1));
}

Outputs run_split(Call& c) {
  const Tensor x = c.input("x");
  const Dim axis = c.option<Dim>("axis");
  const Json given = c.option<Json>("sizes");
  std::vector<Dim> sizes;
  if (given.is_array()) {
    given.get_to(sizes);
  } else {
    // One size cuts equal parts, of which the last may be shorter.
    const Dim size = given.get<Dim>();
    for (Dim left = x.size(axis); left > 0 && size > 0; left -= size) {
      sizes.push_back(std::min(left, size));
    }
  }
  Outputs outputs;
  for (const Tensor& y : split(x, axis, sizes)) {
    outputs.tensors.emplace("y" + std::to_string(outputs.tensors.size()), y);
  }
  return outputs;
}

Outputs run_pad(Call& c) {
  std::vector<PadWidths> widths;
  for (const auto& [before, after] : c.option<std::vector<std::array<Dim, 2>>>("widths")) {
    widths.push_back({before, after});
  }
  return pad(c.input("x"), widths, c.optional<double>("value").value_or(0));
}

Outputs run_embedding(Call& c) {
  const Tensor weight = c.input("weight");
  std::optional<Dim> padding = c.optional<Dim>("padding_index");
  // PyTorch counts a negative index from the end.
  if (padding && *padding < 0) *padding += weight.size(0);
  return embedding(c.input("ids"), weight, {padding});
}

Outputs run_cross_entropy(Call& c) {
  CrossEntropyOptions options{.class_weight = c.optional_input("class_weight")};
  c.read("reduction", options.reduction, reductions);
  c.read("ignore_index", options.ignore_index);
  c.read("label_smoothing", options.label_smoothing);
  return cross_entropy(c.input("logits"), c.input("targets"), options);
}

Outputs run_attention(Call& c) {
  AttentionOptions options{.allow = c.optional_input("allow"),
                           .bias = c.optional_input("bias"),
                           .scale = c.optional<double>("scale")};
  c.read("causal", options.causal);
  c.read("window", options.window);
  return attention(c.input("q"), c.input("k"), c.input("v"), options);
}

Outputs run_rotary(Call& c) {
  const Tensor x = c.input("x");
  RotationOptions options{.dtype = c.dtype()};
  c.read("base", options.base);
  c.read("interleaved", options.interleaved);
  const Dim offset = c.optional<Dim>("offset").value_or(0);
  const Dim dims = c.optional<Dim>("dims").value_or(0);
  const Tensor positions = arange(offset, offset + x.size(-2));
  return rotary(x, rotation(positions, dims != 0 ? dims : x.size(-1), options));
}

Outputs run_sinusoids(Call& c) {
  const Dim dim = c.option<Dim>("dim");
  return sinusoids(arange(0, c.option<Dim>("length")), dim, c.dtype());
}

}  // namespace

Kinds op_kinds() {
  return {
      {"neg", [](Call& c) { return -c.input("x"); }},
      {"abs", unary(abs)},
      {"exp", unary(exp)},
      {"log", unary(log)},
      {"log1p", unary(log1p)},
      {"sqrt", unary(sqrt)},
      {"rsqrt", unary(rsqrt)},
      {"sin", unary(sin)},
      {"cos", unary(cos)},
      {"erf", unary(erf)},
      {"tanh", unary(tanh)},
      {"sigmoid", unary(sigmoid)},
      {"relu", unary(relu)},
      {"relu_squared", unary(relu_squared)},
      {"gelu", unary(gelu)},
      {"gelu_tanh", unary(gelu_tanh)},
      {"silu", unary(silu)},
      {"softplus", unary(softplus)},
      {"leaky_relu", with_option(leaky_relu, "slope")},
      {"elu", with_option(elu, "alpha")},
      {"pow", with_option(pow, "exponent")},
      {"clamp", run_clamp},
      {"add", binary(operator+)},
      {"sub", binary(operator-)},
      {"mul", binary(operator*)},
      {"div", binary(operator/)},
      {"maximum", binary(maximum)},
      {"minimum", binary(minimum)},
      {"where", [](Call& c) { return where(c.input("condition"), c.input("a"), c.input("b")); }},

      {"sum", reduction(sum)},
      {"mean", reduction(mean)},
      {"max", reduction(max)},
      {"min", reduction(min)},
      {"var", reduction(var)},
      {"logsumexp", reduction(logsumexp)},
      {"cumsum", with_option(cumsum, "axis")},
      {"argmax", with_option(argmax, "axis")},
      {"softmax", with_option(softmax, "axis")},
      {"log_softmax", with_option(log_softmax, "axis")},
      {"topk", run_topk},

      {"reshape", with_integers(reshape, "shape")},
      {"permute", with_integers(permute, "axes")},
      {"expand", with_integers(expand, "shape")},
      {"flip", with_integers(flip, "axes")},
      {"slice", run_slice},
      {"split", run_split},
      {"concat", joining(concat)},
      {"stack", joining(stack)},
      {"pad", run_pad},
      {"tril", triangle(tril)},
      {"triu", triangle(triu)},
      {"index_select", indexing(index_select)},
      {"gather", indexing(gather)},
      {"scatter_add",
       [](Call& c) {
         return scatter_add(c.input("x"), c.option<Dim>("axis"), c.input("indices"),
                            c.input("source"));
       }},
      {"embedding", run_embedding},

      {"matmul", [](Call& c) { return matmul(c.input("a"), c.input("b")); }},
      {"linear",
       [](Call& c) { return linear(c.input("x"), c.input("weight"), c.optional_input("bias")); }},
      {"conv", convolution(reel::conv)},
      {"conv_transpose", convolution(conv_transpose)},
      {"layer_norm",
       [](Call& c) {
         return layer_norm(c.input("x"), c.optional_input("weight"), c.optional_input("bias"),
                           norm_options(c));
       }},
      {"rms_norm",
       [](Call& c) { return rms_norm(c.input("x"), c.optional_input("weight"), norm_options(c)); }},
      {"attention", run_attention},
      {"rotary", run_rotary},
      {"sinusoids", run_sinusoids},

      {"cross_entropy", run_cross_entropy},
      {"mse_loss", loss(mse_loss, "x")},
      {"l1_loss", loss(l1_loss, "x")},
      {"binary_cross_entropy", loss(binary_cross_entropy, "logits")},
  };
}

}  // namespace reel::reference
