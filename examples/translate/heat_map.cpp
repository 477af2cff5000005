#include "heat_map.hpp"

#include <algorithm>

namespace example {
namespace {

constexpr Dim cell = 24;
/// The room for the labels, left of the cells and above them.
constexpr Dim margin = 130;

/// What follows the picture's size.
constexpr std::string_view background =
    R"( font-family="sans-serif" font-size="13"><rect width="100%" height="100%" fill="#fff"/>)"
    "\n";

void cut(std::vector<Dim>& tokens, std::size_t most, const char* what) {
  if (tokens.size() <= most) return;
  fmt::print(stderr, "The picture drops the last {} of the {}'s {} tokens.\n", tokens.size() - most,
             what, tokens.size());
  tokens.resize(most);
}

/// A character that takes several tokens labels the last of them.
Lines labels(const reel::Tokenizer& tokenizer, const std::vector<Dim>& tokens) {
  reel::TextStream stream(tokenizer);
  Lines result;
  for (const Dim token : tokens) result.push_back(train::escape_xml(stream.push(token)));
  return result;
}

/// [target tokens, source tokens], for the decoder's input `shifted`.
Tensor cross_attention(const nn::Transformer& network, const std::vector<Dim>& source,
                       const std::vector<Dim>& shifted) {
  const reel::NoGrad no_grad;
  const nn::Pass pass = nn::Pass::inference();
  const Tensor memory = network.encode(reel::from_values(source, {1, -1}), pass);
  nn::Trace trace;
  network.decode(reel::from_values(shifted, {1, -1}), pass, {.context = memory, .trace = &trace});
  // The last sublayer is a feed-forward one.
  return mean(squeeze(trace.attention.at(trace.attention.size() - 2), 0), 0);
}

}  // namespace

std::string attention_heat_map(const Translator& translator, const std::string& line) {
  const auto limit = static_cast<std::size_t>(translator.recipe.max_length);
  std::vector<Dim> source = tokens_of(translator.tokenizer, line);
  if (source.empty()) reel::fail("the line for --attention is empty");
  cut(source, limit - 1, "line");
  source.push_back(end_token);
  std::vector<Dim> target = translator.search({source})[0];
  cut(target, limit - 1, "translation");
  std::vector<Dim> shifted{start_token};
  shifted.insert(shifted.end(), target.begin(), target.end());
  target.push_back(end_token);
  const auto weights = cross_attention(translator.network, source, shifted).to_vector<float>();

  const Lines columns = labels(translator.tokenizer, source);
  const Lines rows = labels(translator.tokenizer, target);
  const Dim width = std::ssize(columns);
  std::string svg =
      fmt::format(R"(<svg xmlns="http://www.w3.org/2000/svg" width="{}" height="{}"{})",
                  margin + cell * (width + 2), margin + cell * (std::ssize(rows) + 1), background);
  for (Dim column = 0; column < width; ++column) {
    svg += fmt::format("<text transform=\"translate({},{}) rotate(-60)\">{}</text>\n",
                       margin + cell * column + 14, margin - 6, columns[column]);
  }
  for (Dim row = 0; row < std::ssize(rows); ++row) {
    svg += fmt::format("<text x=\"{}\" y=\"{}\" text-anchor=\"end\">{}</text>\n", margin - 6,
                       margin + cell * row + 17, rows[row]);
    for (Dim column = 0; column < width; ++column) {
      svg += fmt::format(R"(<rect x="{0}" y="{1}" width="{2}" height="{2}" fill="#1f63a8")"
                         R"( fill-opacity="{3:.3f}" stroke="#e4e4e4"/>)"
                         "\n",
                         margin + cell * column, margin + cell * row, cell,
                         weights[row * width + column]);
    }
  }
  return svg + "</svg>\n";
}

bool is_heat_map(const std::string& path) {
  const std::string svg = reel::read_text(path);
  return svg.starts_with("<svg ") &&
         svg.find(std::string(background) + "<text transform=") != std::string::npos;
}

}  // namespace example
