#pragma once

#include "common_flags.hpp"
#include "json_line.hpp"
#include "reel/nn/tasks.hpp"
#include "reel/train/datasets.hpp"

// What the verbs for encoders share.
namespace cli {

struct TextFlags {
  ModelFlags model{};
  std::string file{};
  reel::train::TextColumns columns{};
  reel::nn::InputOptions input{};
  /// For results that have no `line`, which a table's blank row would shift.
  bool refuses_blank_rows = false;
  std::vector<std::string> images{};
};

/// What a verb reads of a table. Each kind has the columns of those before it.
enum class Columns { texts, pairs, labels };

/// --text-column, --pair-column and --label-column, as far as `kind` goes.
std::vector<CLI::Option*> add_column_flags(CLI::App& verb, reel::train::TextColumns& columns,
                                           Columns kind);
/// Those of the model, its length and the columns.
void add_text_model_flags(CLI::App& verb, TextFlags& flags, Columns kind);
/// The same with --file.
void add_lines_flags(CLI::App& verb, TextFlags& flags, Columns kind);

/// Any encoder embeds. For another task, throws unless the model was trained for it.
reel::nn::TextModel open_text_model(const ModelSource& source, reel::nn::Task task);

/// All the lines of a file, or of stdin for "-".
std::vector<std::string> lines_of(const std::string& file);

/// Some of the texts of --file.
struct TextChunk {
  const std::vector<std::string>& texts;
  /// The flags' own, with any pairs, and counting the texts that are cut.
  const reel::nn::InputOptions& input;
  /// Each text's line in the file.
  const std::vector<Dim>& lines;
  bool is_table;

  /// Prints a text's result, with its line if that is not its place in the output.
  void print(Dim index, program::JsonFields fields) const;
};

/// Streams a file's lines through `work`, or else reads it as a table if it has such a suffix or
/// the flags name a column. Then warns of any texts that were cut.
void for_each_chunk(const TextFlags& flags, Columns kind,
                    const std::function<void(const TextChunk&)>& work);

/// "start", "end" and "score". Offsets count characters, as a reader of JSON does.
class SpanFields {
 public:
  explicit SpanFields(std::string_view text) : text_(text) {}
  /// Spans must come in order.
  program::JsonFields operator()(const reel::nn::TextSpan& span);

 private:
  Dim characters_before(Dim byte);

  std::string_view text_;
  Dim bytes_ = 0;
  Dim characters_ = 0;
};

}  // namespace cli
