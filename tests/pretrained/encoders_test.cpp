#include "pretrained/encoders.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

namespace reel::test {
namespace {

using nn::Head;
using nn::Pretrained;
using nn::Task;
using nn::TextEncoder;

using Names = std::vector<std::string>;

TEST_CASE("every encoder and head gives transformers' outputs and gradients") {
  const std::string family =
      GENERATE("bert", "distilbert", "roberta", "xlm-roberta", "mpnet", "modernbert");
  const std::string task = GENERATE("embed", "classify", "tag", "answer", "mask");
  CAPTURE(family, task);
  const std::string name = family + "/" + task;
  const EncoderCopy copy(family, task);
  const Pretrained loaded = Pretrained::load(copy.folder);
  CHECK(loaded.info().new_parameters.empty());
  const auto& model = loaded.model<TextEncoder>();
  const Tensor outputs = model(reference_tokens(model), nn::Pass::inference());
  CHECK_CLOSE(outputs, expected_of_encoder(name + "/outputs"), 2e-5);
  CHECK(outputs.size(1) == model.output_dim());

  // An export of the gradients gives them transformers' names and layouts.
  const Tensor weights = cos(cast(arange(0, outputs.numel()), DType::f32));
  const Gradients gradients = backward(sum(flatten(outputs) * weights), model.parameters());
  for (const NamedTensor& entry : model.parameters()) assign(entry.tensor, gradients[entry.tensor]);
  const Scratch out;
  loaded.save(out.folder);
  const NamedTensors stored = load(out.folder + "/model.safetensors");
  std::vector<Tensor> parts;
  for (const NamedTensor& entry : stored) {
    const bool is_idle = entry.name.starts_with("pooler.") ||
                         (entry.name == "lm_head.bias" && stored.contains("lm_head.decoder.bias"));
    if (!is_idle) parts.push_back(flatten(entry.tensor));
  }
  CHECK_CLOSE(concat(parts, 0), expected_of_encoder(name + "/gradients"), 2e-4);
}

TEST_CASE("an encoder is saved and loaded again with the same bits, labels and head") {
  const std::string family = GENERATE("bert", "distilbert", "xlm-roberta", "mpnet", "modernbert");
  const std::string task = GENERATE("embed", "classify", "mask");
  CAPTURE(family, task);
  const EncoderCopy copy(family, task);
  const Pretrained loaded = Pretrained::load(copy.folder);
  const Scratch out;
  loaded.save(out.folder);
  const Pretrained again = Pretrained::load(out.folder, {.map = true});
  CHECK(same_bits(outputs_of(again), outputs_of(loaded)));
  CHECK(again.info().head == loaded.info().head);
  CHECK(again.info().head->labels == (task == "classify" ? encoder_labels : Names()));
  CHECK_CLOSE(outputs_of(Pretrained::load(out.folder, {.dtype = DType::bf16})), outputs_of(loaded),
              0.1);
}

TEST_CASE("BERT's names are read with gamma and beta, and with or without their prefix") {
  const bool has_prefix = GENERATE(true, false);
  const EncoderCopy copy("bert", "classify");
  NamedTensors renamed;
  for (NamedTensor entry : load(copy.file("model.safetensors"))) {
    for (const auto& [usual, old] :
         {std::pair("Norm.weight", "Norm.gamma"), {"Norm.bias", "Norm.beta"}}) {
      if (entry.name.ends_with(usual)) entry.name.replace(entry.name.rfind(usual), 99, old);
    }
    if (!has_prefix && entry.name.starts_with("bert.")) entry.name.erase(0, 5);
    renamed.add(entry);
  }
  renamed.add({"bert.embeddings.position_ids", unsqueeze(arange(0, 22), 0)});
  save(renamed, copy.file("model.safetensors"));
  CHECK_CLOSE(outputs_of(Pretrained::load(copy.folder)),
              expected_of_encoder("bert/classify/outputs"), 2e-5);
}

TEST_CASE("RoBERTa's and MPNet's tables hold two tokens fewer than their rows") {
  const Pretrained loaded = Pretrained::load(reference(GENERATE("roberta", "mpnet")));
  CHECK(loaded.context_length() == 20);
  CHECK(loaded.info().text.max_length == 20);
  const auto& model = loaded.model<TextEncoder>();
  nn::PackedTokens tokens;
  tokens.add(std::vector<Dim>(20, 5));
  tokens.add(std::vector<Dim>(20, 5));
  CHECK(model(tokens, nn::Pass::inference()).size(0) == 40);
  tokens.add(std::vector<Dim>(21, 5));
  CHECK_REFUSED(model(tokens, nn::Pass::inference()),
                "sequence 2 has 21 tokens, more than max_length 20");
}

TEST_CASE("a new head gets its initial values, and the caller is told what is new and unused") {
  const Head head{Task::classify, {"a", "b"}, nn::Problem::multi_label};
  const Pretrained loaded = Pretrained::load(reference("distilbert"), {.seed = 3, .head = head});
  const nn::PretrainedInfo info = loaded.info();
  CHECK(info.new_parameters == Names{"task_head.dense.0.weight", "task_head.dense.0.bias",
                                     "task_head.output.weight", "task_head.output.bias"});
  CHECK(info.unused_tensors == Names{"vocab_layer_norm.bias", "vocab_layer_norm.weight",
                                     "vocab_projector.bias", "vocab_transform.bias",
                                     "vocab_transform.weight"});
  CHECK(Pretrained::inspect(reference("distilbert"), {.head = head}).new_parameters ==
        info.new_parameters);
  const NamedTensors parameters = loaded.model<nn::Module>().parameters();
  CHECK_CLOSE(sqrt(var(parameters.at("task_head.dense.0.weight"))), full({}, 0.02), 0.006);
  CHECK(all(parameters.at("task_head.output.bias") == 0).item<bool>());
  CHECK(same_bits(parameters.at("tokens.weight"),
                  load(reference("distilbert/model.safetensors"))
                      .at("distilbert.embeddings.word_embeddings.weight")));

  const Scratch out;
  loaded.save(out.folder);
  const auto config = nlohmann::json::parse(read_text(out.folder + "/config.json"));
  CHECK(config["architectures"][0] == "DistilBertForSequenceClassification");
  CHECK(config["problem_type"] == "multi_label_classification");
  CHECK(config["label2id"]["b"] == 1);
  CHECK(Pretrained::inspect(out.folder).head == head);
}

TEST_CASE("stored logits are kept only for the same task and labels") {
  const EncoderCopy copy("bert", "classify");
  const auto new_with = [&](const Head& head) {
    return Pretrained::inspect(copy.folder, {.head = head}).new_parameters;
  };
  const Names logits{"task_head.output.weight", "task_head.output.bias"};
  CHECK(new_with({Task::classify}).empty());
  CHECK(new_with({Task::classify, encoder_labels}).empty());
  CHECK(new_with({Task::classify, {"x", "y", "z"}}) == logits);
  CHECK(new_with({Task::tag, encoder_labels}) == logits);
  CHECK(new_with({Task::mask}).empty());
  CHECK(Pretrained::inspect(copy.folder, {.head = Head{Task::classify, {"score"}}}).head->problem ==
        nn::Problem::regression);
  CHECK_REFUSED(new_with({Task::tag}), "no head that tags");
  CHECK_REFUSED(new_with({Task::tag, {"a", "a"}}), "the label 'a' is given twice");
  CHECK_REFUSED(new_with({Task::tag, {"a", "\xff"}}), "must be UTF-8");
  CHECK_REFUSED(new_with({Task::answer, {"a"}}), "only a head that classifies or tags has labels");
}

TEST_CASE("an encoder's folder is refused for what reel cannot follow") {
  const EncoderCopy copy("bert", "classify");
  const auto refused = [&](const std::string& changes, const std::string& reason) {
    const EncoderCopy spoilt("bert", "classify");
    spoilt.patch("config.json", changes);
    CHECK_REFUSED(Pretrained::load(spoilt.folder), reason);
  };
  refused(R"({"position_embedding_type": "relative_key"})", "position_embedding_type");
  refused(R"({"is_decoder": true})", "is_decoder");
  refused(R"({"architectures": ["BertForMultipleChoice"]})", "ask for another head");
  refused(R"({"id2label": {"7": "x"}})", "no name for the id 3");
  refused(R"({"id2label": null, "num_labels": 2000000000})", "over the limit");
  refused(R"({"num_hidden_layers": 1})", "extra: 'bert.encoder.layer.1");
  refused(R"({"architectures": ["BertForQuestionAnswering"]})", "missing: 'qa_outputs.weight'");

  // A new head excuses no tensor of the backbone.
  copy.rewrite("model.safetensors", {}, "*.layer.0.output.dense.bias");
  CHECK_REFUSED(Pretrained::load(copy.folder, {.head = Head{Task::answer}}), "missing: 'bert.enc");
  CHECK_REFUSED(Pretrained::load(reference("bert")).model(), "model<TextEncoder>()");
  CHECK_REFUSED(Pretrained::load(reference("gpt2")).model<TextEncoder>(), "is a LanguageModel");
  CHECK_REFUSED(Pretrained::load(reference("gpt2"), {.head = Head()}), "no head but");
}

TEST_CASE("a cross-encoder's activation is the config's, or else a sigmoid for one label") {
  const Scratch out;
  Pretrained::load(reference("bert"), {.head = Head{Task::classify, {"score"}}}).save(out.folder);
  CHECK(Pretrained::inspect(out.folder).text.score_activation == Activation::sigmoid);
  auto config = nlohmann::json::parse(read_text(out.folder + "/config.json"));
  config["sbert_ce_default_activation_function"] = "torch.nn.modules.linear.Identity";
  write_file(out.folder + "/config.json", config.dump());
  CHECK(Pretrained::inspect(out.folder).text.score_activation == Activation::linear);
  config["sentence_transformers"] = {{"activation_fn", "torch.nn.Tanh"}};
  write_file(out.folder + "/config.json", config.dump());
  CHECK(Pretrained::inspect(out.folder).text.score_activation == Activation::tanh);
}

TEST_CASE("PEFT's adapters for encoders bring their heads") {
  const auto [family, task] = GENERATE(table<std::string, std::string>({{"distilbert", "classify"},
                                                                        {"roberta", "classify"},
                                                                        {"modernbert", "tag"},
                                                                        {"bert", "embed"}}));
  const std::string name = family + "/" + task + "/adapted";
  CAPTURE(name);
  const Pretrained loaded = Pretrained::load(
      reference(family), {.adapter = reference("adapters/" + family + "_" + task)});
  CHECK_CLOSE(outputs_of(loaded), expected_of_encoder(name), 5e-5);
  CHECK(loaded.info().new_parameters.empty());
  const Scratch out;
  loaded.save(out.folder);
  CHECK_CLOSE(outputs_of(Pretrained::load(out.folder)), expected_of_encoder(name), 5e-5);
}

TEST_CASE("LoRA trains an encoder's head whole, and its adapter keeps the head and the labels") {
  const std::string family = GENERATE("bert", "roberta", "modernbert");
  const Head head = GENERATE(Head{Task::classify, encoder_labels}, Head{Task::mask}, Head());
  const DType dtype = family == "bert" ? DType::bf16 : DType::f32;
  CAPTURE(family, head.task);
  Pretrained loaded = Pretrained::load(reference(family), {.dtype = dtype, .head = head});
  auto& model = loaded.model<TextEncoder>();
  const nn::Lora lora(model, {.rank = 2});
  const NamedTensors trained = lora.parameters();
  CHECK(trained.matching("task_head.*").size() ==
        model.parameters().matching("task_head.*").size());
  CHECK(trained.matching("task_head.*lora*").empty());
  for (const NamedTensor& entry : model.parameters()) {
    CHECK(entry.tensor.requires_grad() == trained.contains(entry.name));
  }
  const Tensor before = outputs_of(loaded);
  optim::SGD optimizer(trained, {.learning_rate = 0.1});
  const Tensor outputs = model(reference_tokens(model), nn::Pass::training(Key(1)));
  optimizer.step(backward(mean(square(outputs - 1)), trained));
  const Tensor after = outputs_of(loaded);
  CHECK(distance(after, before) > 1e-3);

  const Scratch out;
  loaded.save_adapter(lora, out.folder);
  Pretrained again = Pretrained::load(out.folder, {.dtype = dtype, .seed = 9});
  CHECK(again.info().head == head);
  CHECK(again.info().new_parameters.empty());
  CHECK_CLOSE(outputs_of(again), after, 1e-5);
  CHECK(again.take_adapter()->parameters().size() == trained.size());
  if (head.task == Task::classify) {
    CHECK_REFUSED(Pretrained::load(out.folder, {.head = Head{Task::classify, {"x", "y", "z"}}}),
                  "other labels");
  }
}

}  // namespace
}  // namespace reel::test
