#include "pretrained/heads.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "io/json.hpp"
#include "layers/checks.hpp"
#include "models/task_head.hpp"
#include "pretrained/folder.hpp"
#include "reel/io.hpp"

namespace reel::nn::detail {
namespace {

struct TaskNames {
  Task task;
  /// The end of the name of transformers' class.
  std::string_view ending;
  std::string_view peft;
};

/// The first row of a task is the one that is written.
constexpr auto task_names = std::to_array<TaskNames>({
    {Task::embed, "Model", "FEATURE_EXTRACTION"},
    {Task::classify, "ForSequenceClassification", "SEQ_CLS"},
    {Task::classify, "ForImageClassification", ""},
    {Task::tag, "ForTokenClassification", "TOKEN_CLS"},
    {Task::answer, "ForQuestionAnswering", "QUESTION_ANS"},
    {Task::mask, "ForMaskedLM", ""},
    {Task::mask, "ForPreTraining", ""},
});

/// In the order of Problem.
constexpr auto problem_names = std::to_array<std::string_view>(
    {"single_label_classification", "multi_label_classification", "regression"});

const TaskNames& names_of_task(Task task) {
  const auto* row = std::ranges::find(task_names, task, &TaskNames::task);
  require(row != task_names.end(), "there is no such task");
  return *row;
}

bool has_labels(Task task) { return task == Task::classify || task == Task::tag; }

std::vector<std::string> numbered_labels(Dim count) {
  require(count <= most_labels, "{} labels are over the limit of {}", count, most_labels);
  std::vector<std::string> labels;
  labels.reserve(count);
  for (Dim id = 0; id < count; ++id) labels.push_back(fmt::format("LABEL_{}", id));
  return labels;
}

std::vector<std::string> labels_in(const Settings& config) {
  if (!config.is_on("id2label")) return numbered_labels(config.size("num_labels", 2));
  const Settings names = config.object("id2label");
  std::vector<std::string> labels;
  for (std::size_t id = 0; id < names.json().size(); ++id) {
    const nlohmann::json& name = names.at(std::to_string(id));
    config.expect(name.is_string() || name.is_number() || name.is_boolean(), "id2label",
                  fmt::format("which has no name for the id {}", id));
    labels.push_back(name.is_string() ? name.get<std::string>() : name.dump());
  }
  return labels;
}

/// The head with the problem that its labels imply.
Head settled(Head head) {
  HeadOptions layers;
  resolve_head(head, layers, 1);
  return head;
}

/// The rows of the layer that gives the logits, or 0 if the adapter has none.
Dim stored_logits(const TensorFile& file) {
  for (const auto& [name, shape] : file.shapes()) {
    for (const char* layer : {".classifier", ".out_proj"}) {
      for (const char* ending : {".weight", ".modules_to_save.weight"}) {
        if (shape.size() == 2 && name.ends_with(std::string(layer) + ending)) return shape[0];
      }
    }
  }
  return 0;
}

}  // namespace

std::optional<Head> head_in(const Settings& config) {
  const std::vector<std::string> classes = config.texts("architectures");
  if (classes.empty()) return Head();
  const auto* row = std::ranges::find_if(
      task_names, [&](const TaskNames& names) { return classes[0].ends_with(names.ending); });
  if (row == task_names.end()) return std::nullopt;
  Head head{.task = row->task};
  if (has_labels(head.task)) head.labels = labels_in(config);
  if (head.task == Task::classify && config.has("problem_type")) {
    const auto* problem = std::ranges::find(problem_names, config.text("problem_type"));
    config.expect_supported(problem != problem_names.end(), "problem_type");
    head.problem = static_cast<Problem>(problem - problem_names.begin());
  }
  return settled(head);
}

Settings with_head(const Settings& config, const Family& family, const Head& head) {
  nlohmann::json json = config.json();
  json["architectures"] = {std::string(family.class_stem)
                               .append(head.task == Task::classify
                                           ? family.classifier_ending
                                           : names_of_task(head.task).ending)};
  if (head_in(config) == head) return Settings::of(std::move(json), config.path());

  for (const char* key :
       {"id2label", "label2id", "num_labels", "_num_labels", "problem_type", "finetuning_task",
        "sentence_transformers", "sbert_ce_default_activation_function"}) {
    json.erase(key);
  }
  for (std::size_t id = 0; id < head.labels.size(); ++id) {
    json["id2label"][std::to_string(id)] = head.labels[id];
    json["label2id"][head.labels[id]] = id;
  }
  if (head.task == Task::classify) {
    json["problem_type"] = problem_names.at(static_cast<std::size_t>(head.problem));
  }
  for (const std::string& label : head.labels) {
    const auto text = [&](auto handler) {
      return nlohmann::json(label).dump(-1, ' ', false, handler);
    };
    const std::string shown = text(nlohmann::json::error_handler_t::replace);
    require(shown == text(nlohmann::json::error_handler_t::ignore),
            "the labels must be UTF-8, and {:.200} is not", shown);
  }
  return Settings::of(std::move(json), config.path());
}

std::string head_text(const Head& head) {
  return with_head(Settings::of(nlohmann::json::object(), ""), Family{}, head).json().dump();
}

std::string_view peft_task(Task task) { return names_of_task(task).peft; }

std::optional<Head> adapter_head(const std::string& folder, const std::optional<Head>& stored) {
  // Reading the adapter itself will say what is missing.
  if (!folder_has(folder, adapter_config_file) || !folder_has(folder, adapter_weights_file)) {
    return std::nullopt;
  }
  const std::string path = file_in(folder, adapter_weights_file);
  if (const Metadata metadata = load_metadata(path); metadata.contains(head_key)) {
    return head_in(Settings::of(reel::detail::parse_json(metadata.at(head_key), path), path));
  }
  const Settings config = Settings::read(file_in(folder, adapter_config_file));
  std::string type = config.text("task_type");
  // PEFT has no task for images.
  if (type.empty() && std::ranges::count(config.texts("modules_to_save"), "classifier") > 0) {
    type = peft_task(Task::classify);
  }
  const auto* row = std::ranges::find(task_names, type, &TaskNames::peft);
  if (type.empty() || row == task_names.end()) return std::nullopt;
  if (!has_labels(row->task)) return Head{.task = row->task};
  const Dim count = stored_logits(TensorFile(path, {.verify = false}));
  if (count == 0) return std::nullopt;
  const bool fits = stored && stored->task == row->task && std::ssize(stored->labels) == count;
  return fits ? *stored : settled({.task = row->task, .labels = numbered_labels(count)});
}

Head chosen_head(const Head& request, const std::optional<Head>& at_hand) {
  if (at_hand && at_hand->task == request.task && request.labels.empty()) return *at_hand;
  require(!has_labels(request.task) || !request.labels.empty(),
          "the model has no head that {}; fine-tune it first, or in C++ give labels for a new one",
          request.task == Task::tag ? "tags" : "classifies");
  if (!at_hand || at_hand->labels != request.labels) {
    std::set<std::string_view> seen;
    for (const std::string& label : request.labels) {
      require(seen.insert(label).second, "the label '{:.200}' is given twice", label);
    }
  }
  return settled(request);
}

bool same_outputs(const Head& a, const Head& b) { return a.task == b.task && a.labels == b.labels; }

}  // namespace reel::nn::detail
