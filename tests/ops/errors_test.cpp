// Each op refuses bad arguments with a message that names it and the caller's line.
#include <cmath>

#include "support/checks.hpp"

/// The call throws, and its message opens with this line and the op's name.
#define CHECK_OP_REFUSES(op, ...) CHECK_REFUSED(op(__VA_ARGS__), at_line() + #op ": ")

namespace reel::test {
namespace {

struct Arguments {
  const Tensor x = zeros({2, 3});
  const Tensor wide = zeros({2, 3}, in_f64);
  const Tensor ids = i64({0, 1});
  const Tensor mask = x == 0;
  const Tensor heads = zeros({2, 3, 4});
  const Tensor undefined{};
  const Key key{0};
  const double nan = std::nan("");
};

TEST_CASE_METHOD(Arguments, "operators refuse mixed dtypes and numbers that do not fit") {
  CHECK_REFUSED(x + wide, "f64");
  CHECK_REFUSED(x * zeros({2}), "[2, 3] and [2]");
  CHECK_REFUSED(ids / 2, "i64");
  CHECK_REFUSED(ids + 0.5, "i64");
  CHECK_REFUSED(mask + mask, "bool");
  CHECK_REFUSED(x & x, "f32");
  CHECK_REFUSED(~ids, "i64");
  CHECK_REFUSED(f32({1, 2}) < ids, "i64");
  CHECK_REFUSED(x - undefined, "not defined");
  CHECK_OP_REFUSES(maximum, 1, 2);
  CHECK_OP_REFUSES(clamp, x, 1, 0);
  CHECK_OP_REFUSES(where, x, x, x);
  CHECK_OP_REFUSES(where, mask, 1, 2);
  CHECK_OP_REFUSES(exp, ids);
  CHECK_OP_REFUSES(gelu, ids);
  CHECK_OP_REFUSES(tril, ids);
}

TEST_CASE_METHOD(Arguments, "factories and draws refuse impossible shapes and values") {
  CHECK_OP_REFUSES(zeros, {2, -3});
  CHECK_OP_REFUSES(full, {2}, 0.5, {DType::i64});
  CHECK_OP_REFUSES(full, {2}, 2, {DType::boolean});
  CHECK_OP_REFUSES(linspace, 0, 1, -1);
  CHECK_OP_REFUSES(eye, -1);
  CHECK_OP_REFUSES(from_values, std::vector{1.0, 2.0}, {3});
  CHECK_OP_REFUSES(wrap, static_cast<float*>(nullptr), {3});
  CHECK_OP_REFUSES(uniform, key, {2}, {DType::i64});
  CHECK_OP_REFUSES(randint, key, {2}, 3, 3);
  CHECK_OP_REFUSES(bernoulli, key, {2}, nan);
  CHECK_OP_REFUSES(permutation, key, -1);
  CHECK_OP_REFUSES(categorical, key, zeros({2, 0}));
  CHECK_OP_REFUSES(dropout, key, x, 1.5);
  CHECK_OP_REFUSES(dropout, key, x, nan);
}

TEST_CASE_METHOD(Arguments, "views and joins refuse axes and sizes that do not fit") {
  CHECK_OP_REFUSES(reshape, x, {-1, -1});
  CHECK_OP_REFUSES(flatten, x, 1, 0);
  CHECK_OP_REFUSES(squeeze, x, 0);
  CHECK_OP_REFUSES(unsqueeze, x, 3);
  CHECK_OP_REFUSES(permute, x, {0});
  CHECK_OP_REFUSES(permute, x, {1, -1});
  CHECK_OP_REFUSES(transpose, ids);
  CHECK_OP_REFUSES(flip, x, 2);
  CHECK_OP_REFUSES(expand, x, {4, 3});
  CHECK_OP_REFUSES(expand, x, {-1, 2, 3});
  CHECK_OP_REFUSES(slice, x, 0, 0, 2, 0);
  CHECK_OP_REFUSES(select, x, 0, 2);
  CHECK_OP_REFUSES(split, x, 1, {1, 1});
  CHECK_OP_REFUSES(split, x, 1, {4, -1});
  CHECK_OP_REFUSES(concat, {}, 0);
  CHECK_OP_REFUSES(concat, {x, wide}, 0);
  CHECK_OP_REFUSES(concat, {x, zeros({2, 2})}, 0);
  CHECK_OP_REFUSES(stack, {x, zeros({1, 3})}, 0);
  CHECK_OP_REFUSES(pad, x, {{-2, -2}});
  CHECK_OP_REFUSES(pad, x, {{}, {}, {}});
  CHECK_OP_REFUSES(assign, x, wide);
  CHECK_OP_REFUSES(assign, zeros({3}), x);
  CHECK_OP_REFUSES(assign, expand(x, {2, 2, 3}), zeros({2, 2, 3}));
}

TEST_CASE_METHOD(Arguments, "indexing refuses indices that are out of range or not i64") {
  CHECK_OP_REFUSES(gather, x, 0, i64({2}, {1, 1}));
  CHECK_OP_REFUSES(gather, x, 0, i64({0, 0, 0, 0}, {1, 4}));
  CHECK_OP_REFUSES(gather, x, 0, ids);
  CHECK_OP_REFUSES(scatter_add, x, 0, i64({-1}, {1, 1}), zeros({1, 1}));
  CHECK_OP_REFUSES(scatter_add, x, 0, i64({0, 0}, {1, 2}), zeros({1, 1}));
  CHECK_OP_REFUSES(index_select, x, 0, f32({0}));
  CHECK_OP_REFUSES(index_select, zeros({0, 2}), 1, i64({2}));
  CHECK_OP_REFUSES(embedding, ids, x, {.padding_index = 2});
  CHECK_OP_REFUSES(embedding, ids, heads);
  CHECK_OP_REFUSES(one_hot, ids, 1);
  CHECK_OP_REFUSES(topk, x, 4);
  CHECK_OP_REFUSES(argmax, zeros({2, 0}));
}

TEST_CASE_METHOD(Arguments, "reductions and losses refuse the wrong dtype or shape") {
  CHECK_OP_REFUSES(mean, ids);
  CHECK_OP_REFUSES(any, x);
  CHECK_OP_REFUSES(cumsum, x, 2);
  CHECK_OP_REFUSES(softmax, x, -3);
  CHECK_OP_REFUSES(cross_entropy, x, i64({0}));
  CHECK_OP_REFUSES(cross_entropy, x, i64({0, -1}));
  CHECK_OP_REFUSES(cross_entropy, x, f32({0, 1}));
  CHECK_OP_REFUSES(cross_entropy, x, ids, {.label_smoothing = 1.5});
  CHECK_OP_REFUSES(cross_entropy, x, ids, {.class_weight = ones({2})});
  CHECK_OP_REFUSES(l1_loss, x, zeros({3}));
  CHECK_OP_REFUSES(binary_cross_entropy, x, wide);
}

TEST_CASE_METHOD(Arguments, "the ops of layers refuse operands that do not match") {
  CHECK_OP_REFUSES(matmul, ids, ids);
  CHECK_OP_REFUSES(matmul, zeros({}), x);
  CHECK_OP_REFUSES(matmul, heads, zeros({3, 4, 2}));
  CHECK_OP_REFUSES(linear, x, wide);
  CHECK_OP_REFUSES(linear, heads, x);
  CHECK_OP_REFUSES(linear, x, x, zeros({3}));
  CHECK_OP_REFUSES(layer_norm, x, {}, zeros({2}));
  CHECK_OP_REFUSES(layer_norm, x, {}, {}, {.trailing_axes = 3});
  CHECK_OP_REFUSES(rms_norm, x, {}, {.eps = -1});
  CHECK_OP_REFUSES(attention, x, x, x);
  CHECK_OP_REFUSES(attention, heads, zeros({2, 3, 5}), heads);
  CHECK_OP_REFUSES(attention, heads, heads, zeros({2, 4, 4}));
  CHECK_OP_REFUSES(attention, heads, heads, heads, {.allow = zeros({3, 3})});
  CHECK_OP_REFUSES(attention, heads, heads, heads, {.bias = zeros({2, 2, 3, 3})});
  CHECK_OP_REFUSES(attention, heads, heads, heads, {.window = -1});
  CHECK_OP_REFUSES(attention, heads, heads, heads, {.dropout = 0.5});
  CHECK_OP_REFUSES(rotation, ids, 3);
  CHECK_OP_REFUSES(rotary, x, rotation(ids, 4));
  CHECK_OP_REFUSES(rotary, heads, rotation(ids, 4));
  CHECK_OP_REFUSES(conv, heads, zeros({2, 2, 1}));
  CHECK_OP_REFUSES(conv, heads, heads, {}, {.stride = 0});
  CHECK_OP_REFUSES(conv, heads, heads, {}, {.stride = {1, 1}});
  CHECK_OP_REFUSES(conv, heads, heads, {}, {.stride = 2, .output_padding = 1});
  CHECK_OP_REFUSES(conv, heads, heads, {}, {.padding = 4, .padding_mode = PaddingMode::reflect});
  CHECK_OP_REFUSES(conv_transpose, heads, zeros({3, 1, 1}), zeros({2}));
}

}  // namespace
}  // namespace reel::test
