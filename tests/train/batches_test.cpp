#include <algorithm>
#include <numeric>

#include "io/scratch.hpp"
#include "reel/train.hpp"

namespace reel::test {
namespace {

using Indices = std::vector<Dim>;

Indices up_to(Dim count) { return arange(0, count).to_vector<Dim>(); }

Indices in_order(Indices indices) {
  std::sort(indices.begin(), indices.end());
  return indices;
}

Indices epoch_of(const train::Shuffle& shuffle, Dim epoch) {
  Indices order;
  for (const Dim i : up_to(shuffle.per_epoch()))
    order.push_back(shuffle.at(epoch * shuffle.per_epoch() + i));
  return order;
}

TEST_CASE("a shuffle gives each number once an epoch, in an order for each key and epoch") {
  for (const Dim count : {1, 2, 7, 64, 65, 1000}) {
    CHECK(in_order(epoch_of({Key(1), count}, 3)) == up_to(count));
  }
  CHECK(epoch_of({Key(1), 50}, 0) != epoch_of({Key(1), 50}, 1));
  CHECK(epoch_of({Key(1), 50}, 0) != epoch_of({Key(2), 50}, 0));
  constexpr Dim most = std::numeric_limits<Dim>::max();
  CHECK(train::Shuffle(Key(1), most).at(5) > most >> 20);
  CHECK_REFUSED(train::Shuffle(Key(1), 0), "the count is 0");
  CHECK_REFUSED(train::Shuffle(Key(1), 3).at(-1), "must not be negative");
}

TEST_CASE("all orders of a shuffle are about equally likely") {
  std::map<Indices, double> counts;
  for (const Dim epoch : up_to(2400)) ++counts[epoch_of({Key(3), 4}, epoch)];
  double chi_square = 0;
  for (const auto& item : counts) chi_square += (item.second - 100) * (item.second - 100) / 100;
  CHECK(counts.size() == 24);
  CHECK(chi_square < 50);  // With 23 degrees of freedom, one fair shuffle in 1,000 is above this.
}

TEST_CASE("batches cover an epoch once, and by length they need little padding") {
  const Indices lengths = randint(Key(0), 1003, 1, 100).to_vector<Dim>();
  const auto padded_share = [&](const train::Batches& batches) {
    REQUIRE(batches.per_epoch() == 126);
    Indices seen;
    Dim cells = 0;
    for (const Dim i : up_to(126)) {
      const Indices batch = batches.at(126 + i);
      CHECK((batch.size() == 8 || batch.size() == 3));
      Dim longest = 0;
      for (const Dim example : batch) longest = std::max(longest, lengths[example]);
      cells += longest * std::ssize(batch);
      seen.insert(seen.end(), batch.begin(), batch.end());
    }
    CHECK(in_order(seen) == up_to(1003));
    CHECK(batches.at(5) != batches.at(126 + 5));
    return 1 - std::accumulate(lengths.begin(), lengths.end(), 0.0) / static_cast<double>(cells);
  };
  CHECK(padded_share({Key(1), 1003, 8}) > 0.4);
  CHECK(padded_share(train::Batches::by_length(Key(1), lengths, 8)) < 0.03);
  CHECK(in_order(train::Batches(Key(1), 3, 8).at(4)) == up_to(3));
  CHECK_REFUSED(train::Batches(Key(1), 3, 0), "must be positive, not 0");
}

TEST_CASE_METHOD(Scratch, "written tokens come back as windows with next-token targets") {
  train::TokenWriter writer(path, DType::u16);
  writer.add(up_to(5000));
  CHECK_REFUSED(writer.add({1, 65536}), "u16 cannot hold the id 65536");
  CHECK_REFUSED(writer.add({-1}), "cannot hold the id -1");
  writer.add({5000});
  CHECK_FALSE(std::filesystem::exists(path));
  writer.finish();
  CHECK(writer.size() == 5001);
  CHECK(bytes().substr(2 * 258, 2) == "\x02\x01");
  CHECK_REFUSED(writer.add({1}), "has been committed");

  const train::TokenWindows windows(Key(1), map_tokens(path, DType::u16),
                                    {.batch = 5, .context = 100});
  REQUIRE(windows.per_epoch() == 10);
  std::vector<Tensor> inputs;
  for (const Dim step : up_to(10)) {
    const train::WindowBatch batch = windows.at(step);
    CHECK(same_bits(batch.inputs, slice(batch.inputs, 1, 0, 1) + arange(0, 100)));
    CHECK(same_bits(batch.targets, batch.inputs + 1));
    inputs.push_back(batch.inputs);
  }
  CHECK(in_order(concat(inputs, 0).to_vector<Dim>()) == up_to(5000));
  CHECK_REFUSED(train::TokenWindows(Key(1), arange(0, 4), {1, 4}), "there are 4 tokens");
  CHECK_REFUSED(train::TokenWindows(Key(1), ones({9}), {1, 4}), "one row of integers");
}

TEST_CASE("windows take no memory in proportion to their tokens") {
  const Tensor tokens = expand(i64({7}), {Dim{1} << 50});
  const Tensor training = train::hold_out_end(tokens, 0.5).training;
  CHECK(same_bits(train::TokenWindows(Key(1), training, {1, 2}).at(Dim{1} << 40).targets,
                  i64({7, 7}, {1, 2})));
}

TEST_CASE("holding out parts the data, and leaves neither part empty") {
  const auto parts = train::hold_out(Key(1), 50, 0.2);
  Indices both = parts.training;
  both.insert(both.end(), parts.validation.begin(), parts.validation.end());
  CHECK(parts.validation.size() == 10);
  CHECK(in_order(both) == up_to(50));
  CHECK(parts.validation != train::hold_out(Key(2), 50, 0.2).validation);

  const auto rows = train::hold_out(Key(1), train::Table::parse("x\n0\n1\n2\n", "t"), 0.01);
  CHECK(rows.training.size() == 2);
  CHECK(rows.validation.texts("x")[0] ==
        std::to_string(train::hold_out(Key(1), 3, 0.01).validation[0]));
  CHECK(same_bits(train::hold_out_end(arange(0, 10), 0.2).validation, i64({8, 9})));
  CHECK_REFUSED(train::hold_out(Key(1), 50, 20), "between 0 and 1, not 20");
  CHECK_REFUSED(train::hold_out_end(i64({1}), 0.5), "takes two items");
}

// The digests are those of Python's zlib.crc32.
TEST_CASE("a fingerprint keeps its form, and covers every value") {
  CHECK(train::fingerprint(i64({1, 2, 3})) == "[3], CRC-32 2bcb8d87");
  CHECK(train::fingerprint("\x01\x02\x03") == "[3], CRC-32 2bcb8d87");
  CHECK(train::fingerprint(f64({1, 2}, {2, 1})) == "[2, 1], CRC-32 2e3fa576");
  using Texts = std::vector<std::string>;
  CHECK(train::fingerprint(Texts{"ab", "c"}) != train::fingerprint(Texts{"a", "bc"}));

  const NamedTensors weights{{"w", ones({300'000}, in_f64)}};
  const std::string before = train::fingerprint(weights);
  assign(select(weights.at("w"), 0, -1), 1 + 1e-12);
  CHECK(train::fingerprint(weights) != before);
}

}  // namespace
}  // namespace reel::test
