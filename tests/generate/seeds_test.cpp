// A seed keeps its tokens from release to release. These are never recorded anew.
#include "generate/models.hpp"

namespace reel::test {
namespace {

const std::vector<nn::SamplingOptions> recorded_options{
    {},
    {.temperature = 0.7},
    {.top_k = 40},
    {.top_p = 0.9},
    {.temperature = 1.3, .top_k = 300, .top_p = 0.8},
    {.temperature = 3, .top_p = 0.95}};

TEST_CASE("sample gives a key the tokens that it always has") {
  const Sequences want{{2558, 2532, 74, 276, 817, 4872},    {3035, 303, 74, 926, 817, 4872},
                       {1913, 2471, 74, 4248, 3074, 2102},  {1913, 2293, 2242, 1102, 4471, 3137},
                       {1913, 723, 1889, 1916, 4715, 4552}, {801, 2377, 366, 2374, 1591, 3526}};
  const Tensor logits = cast(normal(Key(3), {6, 5000}) * 2, GENERATE(DType::f32, DType::f64));
  for (std::size_t i = 0; i < want.size(); ++i) {
    CHECK(nn::sample(Key(7), logits, recorded_options[i]).to_vector<Dim>() == want[i]);
  }
}

TEST_CASE("generate gives a key the tokens that it always has") {
  const Sequences want{
      {248, 524, 208, 390, 647, 401, 524, 298}, {326, 555, 688, 500, 362, 312, 464, 666},
      {158, 280, 598, 390, 688, 401, 524, 298}, {660, 27, 688, 500, 453, 312, 464, 446},
      {498, 282, 446, 177, 524, 27, 75, 688},   {660, 280, 148, 688, 500, 524, 446, 453},
      {498, 444, 446, 177, 4, 688, 280, 622},   {660, 593, 387, 688, 500, 474, 446, 226},
      {498, 444, 446, 177, 4, 688, 647, 437},   {322, 390, 522, 660, 174, 383, 670, 148},
      {613, 26, 235, 472, 411, 380, 86, 456},   {213, 296, 132, 379, 324, 26, 674, 474}};
  nn::LanguageModel model(
      nn::Scope::root({.seed = 1}),
      {.vocab = 700, .max_length = 64, .decoder = {.dim = 16, .depth = 2, .heads = 2}});
  model.initialize("*", nn::init::normal(0.6));
  Sequences got;
  for (const nn::SamplingOptions& sampling : recorded_options) {
    for (const nn::Continuation& continuation :
         generate(Key(5), model, {{1, 2, 3}, {9}},
                  {.max_tokens = 8, .sampling = sampling, .repetition_penalty = 1.2})) {
      got.push_back(continuation.tokens);
    }
  }
  CHECK(got == want);
}

}  // namespace
}  // namespace reel::test
