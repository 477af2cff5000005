#include "support/checks.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace reel::test {

double distance(const Tensor& got, const Tensor& want) {
  if (got.shape() != want.shape()) return infinity;
  const std::vector<double> a = got.to_vector<double>();
  const std::vector<double> b = want.to_vector<double>();
  double largest = 0;
  for (std::size_t i = 0; i < a.size(); ++i) {
    const double gap = a[i] == b[i] ? 0 : std::abs(a[i] - b[i]) / (1 + std::abs(b[i]));
    if (std::isnan(gap)) return infinity;
    largest = std::max(largest, gap);
  }
  return largest;
}

bool same_bits(const Tensor& a, const Tensor& b) {
  if (a.shape() != b.shape() || a.dtype() != b.dtype()) return false;
  if (!is_floating(a.dtype())) return a.to_vector<Dim>() == b.to_vector<Dim>();
  const std::vector<double> x = a.to_vector<double>();
  const std::vector<double> y = b.to_vector<double>();
  return x.empty() || std::memcmp(x.data(), y.data(), x.size() * sizeof(double)) == 0;
}

std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

std::string at_line(int later, Where where) {
  const std::string file = where.file();
  return file.substr(file.rfind('/') + 1) + ":" + std::to_string(where.line() + later) + ": ";
}

}  // namespace reel::test
