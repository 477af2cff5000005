#pragma once

#include "train/task.hpp"
#include "train/text_table.hpp"

// From a file's labels to a head's.
namespace reel::detail {

/// A table's texts, with its labels read for `problem`. By default the labels decide that: numbers
/// that are not all whole are a regression, and lists are several labels.
TextData labelled_rows(const TextTable& found, std::optional<nn::Problem> problem);

/// The rows' labels, each once. Numbers go by their value, and the rest alphabetically.
std::vector<std::string> distinct_labels(const TextData& data);

/// Warns of labels that a model can learn, but that are unlikely to be meant: two that differ only
/// in their spelling, and tags that are numbers.
void warn_of_odd_labels(nn::Task task, const TextData& data, std::ostream& warnings);

/// Each label's place in the head.
std::map<std::string, Dim> label_places(const nn::Head& head);

/// Each row's labels, as the head spells them. A label may also be in another case, or be a place
/// among labels that are no numbers. One that the head lacks stays, with a warning that gives its
/// line. Throws if the head has none of them.
std::vector<std::vector<std::string>> labels_as_in(const nn::Head& head, const TextData& data,
                                                   std::ostream* warnings);

}  // namespace reel::detail
