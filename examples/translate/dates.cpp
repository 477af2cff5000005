#include <array>

#include "corpus.hpp"

namespace example {
namespace {

constexpr std::array months{"January", "February", "March",     "April",   "May",      "June",
                            "July",    "August",   "September", "October", "November", "December"};
constexpr std::array units{"hundred", "one",     "two",       "three",    "four",
                           "five",    "six",     "seven",     "eight",    "nine",
                           "ten",     "eleven",  "twelve",    "thirteen", "fourteen",
                           "fifteen", "sixteen", "seventeen", "eighteen", "nineteen"};
constexpr std::array tens{"twenty", "thirty",  "forty",  "fifty",
                          "sixty",  "seventy", "eighty", "ninety"};

/// Under 100. Zero is spelt as at the end of a year.
std::string spelt(Dim number) {
  if (number < 20) return units.at(number);
  const std::string ten = tens.at(number / 10 - 2);
  return number % 10 == 0 ? ten : ten + "-" + units.at(number % 10);
}

void add_date(Corpus& corpus, Dim year, Dim month, Dim day) {
  const bool needs_oh = year % 100 > 0 && year % 100 < 10;
  corpus.source.push_back(fmt::format("{}-{:02}-{:02}", year, month, day));
  corpus.target.push_back(fmt::format("{} {}, {} {}{}", months.at(month - 1), spelt(day),
                                      spelt(year / 100), needs_oh ? "oh " : "", spelt(year % 100)));
}

}  // namespace

Corpora generate_dates(Key key) {
  constexpr Dim years = 300;
  constexpr Dim days = 28;
  constexpr Dim for_training = 4000;
  constexpr Dim for_validation = 200;
  const auto dates = permutation(key, years * 12 * days).to_vector<Dim>();
  Corpora corpora{{"generated dates"}, {"other dates"}};
  for (Dim i = 0; i < for_training + for_validation; ++i) {
    add_date(i < for_training ? corpora.training : corpora.validation, 1800 + dates[i] % years,
             1 + dates[i] / years % 12, 1 + dates[i] / years / 12);
  }
  return corpora;
}

}  // namespace example
