#include "common/fields.hpp"

#include "support/catch.hpp"

namespace example {
namespace {

struct Sizes {
  std::int64_t depth = 1;
  double dropout = 0;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Sizes, depth, dropout)

TEST_CASE("a saved setting that should be a whole number is refused if it is any other") {
  const auto read = [](const char* text) {
    return from_fields<Sizes>(nlohmann::json::parse(text, nullptr, false));
  };
  CHECK(read(R"({"depth": 3, "dropout": 0})").value().depth == 3);
  for (const char* text : {R"({"depth": 1e308, "dropout": 0})", R"({"depth": 2.5, "dropout": 0})",
                           R"({"depth": true, "dropout": 0})", R"({"depth": 3})", "[", "7"}) {
    CAPTURE(text);
    CHECK_FALSE(read(text).has_value());
  }
}

}  // namespace
}  // namespace example
