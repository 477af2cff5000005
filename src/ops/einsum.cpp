#include "reel/ops/einsum.hpp"

#include <algorithm>
#include <limits>
#include <map>
#include <string>

#include "ops/support.hpp"
#include "reel/ops/arithmetic.hpp"
#include "reel/ops/products.hpp"
#include "reel/ops/reductions.hpp"
#include "reel/ops/views.hpp"

namespace reel {

using namespace detail;

namespace {

// Subscripts are a string with a character for each axis. An axis of "..." has a code below every
// letter's: 1 for the last, 2 for the one before, and so on.

constexpr std::string_view ellipsis = "...";

bool has_label(std::string_view labels, char label) {
  return labels.find(label) != std::string_view::npos;
}

/// Those of `labels` that are among `others`, or that are not.
std::string labels_among(std::string labels, std::string_view others, bool wanted = true) {
  std::erase_if(labels, [&](char label) { return has_label(others, label) != wanted; });
  return labels;
}

std::string ellipsis_labels(Dim count) {
  std::string labels;
  for (; count > 0; --count) labels += static_cast<char>(count);
  return labels;
}

/// The letters of one part of the equation, and where its "..." is.
struct Subscripts {
  explicit Subscripts(std::string_view text) : letters(text), dots(text.find(ellipsis)) {
    if (has_dots()) letters.erase(dots, ellipsis.size());
    const auto is_letter = [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); };
    require(std::all_of(letters.begin(), letters.end(), is_letter),
            "the subscripts '{}' must be letters, and at most one ...", text);
  }

  bool has_dots() const { return dots != std::string::npos; }
  std::string with_axes(Dim count) const {
    return has_dots() ? std::string(letters).insert(dots, ellipsis_labels(count)) : letters;
  }

  std::string letters;
  std::size_t dots;
};

/// A tensor with a label for each axis.
struct Labelled {
  Dim axis(char label) const { return static_cast<Dim>(labels.find(label)); }

  Shape sizes(std::string_view of) const {
    Shape shape;
    for (const char label : of) shape.push_back(x.size(axis(label)));
    return shape;
  }

  /// `order` has each of the labels.
  Tensor arranged(std::string_view order) const {
    Axes axes;
    for (const char label : order) axes.push_back(axis(label));
    return permute(x, axes);
  }

  /// The same, with an axis of size 1 for each label of `order` that this lacks.
  Tensor aligned(const std::string& order) const {
    Shape shape;
    for (const char label : order)
      shape.push_back(has_label(labels, label) ? x.size(axis(label)) : 1);
    return reshape(arranged(labels_among(order, labels)), shape);
  }

  void sum_all_but(std::string_view kept) {
    Axes axes;
    for (const char label : labels_among(labels, kept, false)) axes.push_back(axis(label));
    if (!axes.empty()) x = sum(x, axes);
    labels = labels_among(labels, kept);
  }

  /// Leaves each label once, by taking diagonals.
  void merge_repeats() {
    for (const char label : std::string(labels)) {
      const std::size_t first = labels.find(label);
      const std::size_t last = labels.rfind(label);
      if (first == last) continue;
      const Dim size = x.size(static_cast<Dim>(first));
      require(x.size(static_cast<Dim>(last)) == size,
              "the axes '{}' of shape {} must be equally long", label, x.shape());
      // With other names for the two, they can move to the end and be read as one.
      labels[first] = '[';
      labels[last] = ']';
      const std::string others = labels_among(labels, "[]", false);
      x = slice(flatten(arranged(others + "[]"), -2), -1, 0, size * size, size + 1);
      labels = others + label;
    }
  }

  Tensor x;
  std::string labels;
};

/// Multiplies two operands, and sums over the labels that are not `needed` later.
Labelled contracted(Labelled a, Labelled b, const std::string& needed) {
  a.sum_all_but(needed + b.labels);
  b.sum_all_but(needed + a.labels);
  const std::string shared = labels_among(a.labels, b.labels);
  const std::string batch = labels_among(shared, needed);
  const std::string inner = labels_among(shared, needed, false);
  const std::string rows = labels_among(a.labels, shared, false);
  const std::string columns = labels_among(b.labels, shared, false);
  const std::string labels = batch + rows + columns;
  if (inner.empty() || (rows.empty() && columns.empty()) || !is_floating(a.x.dtype())) {
    const std::string all = a.labels + columns;
    Labelled product{a.aligned(all) * b.aligned(all), all};
    product.sum_all_but(labels);
    return product;
  }
  const auto matrices = [&](const Labelled& of, const std::string& down, const std::string& along) {
    return reshape(of.arranged(batch + down + along),
                   join(of.sizes(batch), {of.sizes(down).numel(), of.sizes(along).numel()}));
  };
  const Tensor product = matmul(matrices(a, rows, inner), matrices(b, inner, columns));
  return {reshape(product, join(a.sizes(batch + rows), b.sizes(columns))), labels};
}

std::vector<Labelled> labelled_operands(std::string_view text,
                                        const std::vector<Tensor>& operands) {
  const auto parts = std::count(text.begin(), text.end(), ',') + 1;
  require(parts == std::ssize(operands), "'{}' has subscripts for {} operands, but there are {}",
          text, parts, operands.size());
  std::vector<Labelled> terms;
  for (const Tensor& x : operands) {
    const std::string_view part = text.substr(0, text.find(','));
    text.remove_prefix(std::min(part.size() + 1, text.size()));
    const Subscripts subscripts(part);
    const Dim unnamed = x.rank() - std::ssize(subscripts.letters);
    require(unnamed == 0 || (unnamed > 0 && subscripts.has_dots()),
            "the subscripts '{}' do not fit operand {}, of shape {}", part, terms.size(),
            x.shape());
    require_numeric(x);
    require_same_kind(x, operands.front(), "a later operand");
    terms.push_back({x, subscripts.with_axes(unnamed)});
  }
  return terms;
}

/// `all` is the operands' labels, and `text` the equation from its arrow on, if it has one.
std::string output_labels(std::string_view text, std::string all) {
  std::sort(all.begin(), all.end());
  Dim unnamed = 0;
  std::string lone;
  for (const char label : all) {
    if (label < 'A') {
      unnamed = static_cast<unsigned char>(label);
    } else if (all.find(label) == all.rfind(label)) {
      lone += label;
    }
  }
  if (text.empty()) return ellipsis_labels(unnamed) + lone;
  std::string labels = Subscripts(text.substr(2)).with_axes(unnamed);
  for (const char label : labels) {
    require(has_label(all, label), "the output's subscript '{}' is in no operand", label);
    require(labels.find(label) == labels.rfind(label), "the output has the subscript '{}' twice",
            label);
  }
  return labels;
}

/// Returns each label's size, and takes from the operands the axes that only broadcast.
std::map<char, Dim> broadcast_labels(std::vector<Labelled>& terms) {
  std::map<char, Dim> sizes;
  for (const Labelled& term : terms) {
    for (const char label : term.labels) {
      const Dim own = term.x.size(term.axis(label));
      Dim& size = sizes.try_emplace(label, own).first->second;
      require(own == size || own == 1 || size == 1,
              "the axis '{}' has the size {} in operand {}, but {} in an earlier one",
              label < 'A' ? std::string(ellipsis) : std::string(1, label), own, term.x.shape(),
              size);
      if (size == 1) size = own;
    }
  }
  for (Labelled& term : terms) {
    std::string kept = term.labels;
    std::erase_if(kept, [&](char label) { return term.x.size(term.axis(label)) != sizes[label]; });
    term = {reshape(term.x, term.sizes(kept)), kept};
  }
  return sizes;
}

/// Replaces the two operands whose product is smallest with that product.
void contract_best_pair(std::vector<Labelled>& terms, const std::string& output,
                        const std::map<char, Dim>& sizes) {
  struct Choice {
    std::size_t first, second;
    std::string needed;
    double elements;
  };
  Choice best{0, 1, "", std::numeric_limits<double>::infinity()};
  for (std::size_t second = 1; second < terms.size(); ++second) {
    for (std::size_t first = 0; first < second; ++first) {
      Choice choice{first, second, output, 1};
      for (std::size_t other = 0; other < terms.size(); ++other) {
        if (other != first && other != second) choice.needed += terms[other].labels;
      }
      const std::string own =
          labels_among(terms[first].labels + terms[second].labels, choice.needed);
      for (const auto& [label, size] : sizes) {
        if (has_label(own, label)) choice.elements *= static_cast<double>(size);
      }
      if (choice.elements < best.elements) best = std::move(choice);
    }
  }
  terms[best.first] = contracted(terms[best.first], terms[best.second], best.needed);
  terms.erase(terms.begin() + static_cast<Dim>(best.second));
}

}  // namespace

Tensor einsum(std::string_view equation, const std::vector<Tensor>& operands, Where where) {
  const Frame frame("einsum", where);
  const std::string text = labels_among(std::string(equation), " ", false);
  const std::size_t arrow = std::min(text.find("->"), text.size());
  std::vector<Labelled> terms = labelled_operands(text.substr(0, arrow), operands);
  std::string all;
  for (const Labelled& term : terms) all += term.labels;
  const std::string output = output_labels(text.substr(arrow), all);

  for (Labelled& term : terms) term.merge_repeats();
  const std::map<char, Dim> sizes = broadcast_labels(terms);
  while (terms.size() > 1) contract_best_pair(terms, output, sizes);
  terms.front().sum_all_but(output);
  return terms.front().arranged(output);
}

}  // namespace reel
