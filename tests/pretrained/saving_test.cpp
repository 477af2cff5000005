#include <sys/resource.h>

#include <csignal>
#include <map>

#include "pretrained/folders.hpp"

namespace reel::test {
namespace {

namespace fs = std::filesystem;
using nn::Pretrained;
using Contents = std::map<std::string, std::string>;

Contents contents_of(const std::string& folder) {
  Contents contents;
  for (const auto& entry : fs::recursive_directory_iterator(folder)) {
    if (entry.is_directory()) continue;
    std::ifstream file(entry.path(), std::ios::binary);
    contents[entry.path().lexically_relative(folder)] = {std::istreambuf_iterator<char>(file), {}};
  }
  return contents;
}

TEST_CASE("a save over another model leaves none of its files, and all of the user's") {
  const Copy source("mistral");
  fs::remove(source.file("generation_config.json"));
  const Pretrained loaded = Pretrained::load(source.folder);
  const Scratch fresh;
  loaded.save(fresh.folder);

  const Copy used("llama3");
  fs::create_directory(used.file("additional_chat_templates"));
  for (const char* name :
       {"tokenizer.json", "pytorch_model.bin", "model-00004-of-00004.safetensors",
        "additional_chat_templates/tools.jinja", "notes.txt", "mine.safetensors"}) {
    write_file(used.file(name), "text");
  }
  used.patch("model.safetensors.index.json", R"({"weight_map": {"a": "notes.txt"}})");
  const Contents before = contents_of(used.folder);
  CHECK(loaded.check_save(used.folder).size() == before.size() - 2);
  CHECK(contents_of(used.folder) == before);
  loaded.save(used.folder);
  Contents want = contents_of(fresh.folder);
  want["notes.txt"] = want["mine.safetensors"] = "text";
  CHECK(contents_of(used.folder) == want);
}

TEST_CASE("a file that is no part of a model or an adapter is never replaced") {
  Pretrained loaded = Pretrained::load(reference("gpt2"));
  const Scratch out;
  const std::string name =
      GENERATE("config.json", "model.safetensors", "tokenizer.json", "vocab.json",
               "generation_config.json", "adapter_config.json", "adapter_model.safetensors");
  const Contents mine{{name, R"({"model_type": "gpt2", "learning_rate": 0.1})"}};
  write_file(out.folder + "/" + name, mine.at(name));
  const std::string reason = name + "' is in the way";
  if (name.starts_with("adapter")) {
    CHECK_REFUSED(loaded.check_save_adapter(out.folder), reason);
    CHECK_REFUSED(loaded.save_adapter(nn::Lora(loaded.model()), out.folder), reason);
  } else {
    CHECK_REFUSED(loaded.check_save(out.folder), reason);
    CHECK_REFUSED(loaded.save(out.folder), reason);
  }
  CHECK(contents_of(out.folder) == mine);
}

TEST_CASE("a model is saved over its source and over an earlier save, with all that it came with") {
  const Copy source("gpt2");
  fs::create_directory(source.file("additional_chat_templates"));
  for (const char* name :
       {"chat_template.json", "additional_chat_templates/tools.jinja", "modeling_mine.py"}) {
    write_file(source.file(name), name);
  }
  source.patch("config.json", R"({"auto_map": {"AutoModel": "modeling_mine.Mine"}})");
  const Pretrained loaded = Pretrained::load(source.folder);
  const std::size_t count = contents_of(source.folder).size();
  const Scratch out;
  CHECK(loaded.check_save(out.path).empty());
  CHECK_FALSE(fs::exists(out.path));
  for (const std::string& folder : {out.path, source.folder, out.path}) loaded.save(folder);
  CHECK(contents_of(out.path).size() == count);
  CHECK(contents_of(out.path) == contents_of(source.folder));
}

TEST_CASE("a tokenizer that the user put beside a save outlasts the next save of that model") {
  const bool is_adapter = GENERATE(false, true);
  const Scratch out;
  const auto save_from = [&](const char* name) {
    Pretrained loaded = Pretrained::load(reference(name));
    is_adapter ? loaded.save_adapter(nn::Lora(loaded.model()), out.folder)
               : loaded.save(out.folder);
  };
  save_from("mistral");
  Tokenizer::train({"mine"}).save(out.folder);
  const Contents before = contents_of(out.folder);
  save_from("mistral");
  CHECK(contents_of(out.folder) == before);
  save_from("llama3");
  CHECK_FALSE(Tokenizer::exists(out.folder));
}

TEST_CASE("a tokenizer that a save copied goes with it") {
  const Copy source("mistral");
  write_file(source.file("tokenizer.json"), "text");
  const Scratch out;
  Pretrained::load(source.folder).save(out.folder);
  Pretrained::load(reference("mistral")).save(out.folder);
  CHECK_FALSE(Tokenizer::exists(out.folder));
}

TEST_CASE("the source's tokenizer may be saved into a folder before its model is") {
  const Copy source("gpt2");
  write_file(source.file("tokenizer_config.json"), R"({"pad_token": "<pad>"})");
  const Tokenizer tokenizer = Tokenizer::load(source.folder);
  const Scratch out;
  tokenizer.save(out.folder);
  REQUIRE(read_text(out.folder + "/tokenizer.json") != read_text(source.file("tokenizer.json")));
  Pretrained::load(source.folder).save(out.folder);
  CHECK(Tokenizer::load(out.folder).padding_token() == tokenizer.id("<pad>"));
}

TEST_CASE("a save removes no Python file, and nothing that lies beside a config alone") {
  const Pretrained loaded = Pretrained::load(reference("mistral"));
  const Copy used("llama3");
  used.patch("config.json", R"({"auto_map": {"AutoModel": "mine.Mine"}})");
  write_file(used.file("mine.py"), "text");
  loaded.save(used.folder);
  CHECK(fs::exists(used.file("mine.py")));
  fs::remove(used.file("model.safetensors"));
  write_file(used.file("vocab.json"), "text");
  loaded.save(used.folder);
  CHECK(fs::exists(used.file("vocab.json")));
}

TEST_CASE("a loaded adapter's folder may be gone by the save, unless it had a tokenizer") {
  const Copy adapter("llama3_adapter");
  const bool has_tokenizer = GENERATE(false, true);
  if (has_tokenizer) write_file(adapter.file("tokenizer.json"), "text");
  Pretrained loaded = Pretrained::load(reference("llama3"));
  loaded.load_adapter(adapter.folder).merge();
  fs::remove_all(adapter.folder);
  const Scratch out;
  if (has_tokenizer) {
    CHECK_REFUSED(loaded.save(out.folder), "is gone");
  } else {
    loaded.save(out.folder);
    CHECK_CLOSE(logits_of(Pretrained::load(out.folder).model()), expected("llama3_adapter"), 1e-5);
  }
}

TEST_CASE("an adapter is saved beside its own base model, and beside no other") {
  Pretrained loaded = Pretrained::load(reference("qwen3"));
  const Copy out("qwen3");
  const nn::Lora lora(loaded.model());
  loaded.save_adapter(lora, out.folder);
  CHECK(loaded.check_save_adapter(out.folder).size() == 2);
  out.rewrite("model.safetensors", {{"model.norm.weight", ones({8})}});
  CHECK_REFUSED(loaded.save_adapter(lora, out.folder), "holds another model");
}

TEST_CASE("a save that fails part of the way leaves the old model whole") {
  const Copy source("mistral");
  write_file(source.file("tokenizer.json"), std::string(100'000, ' '));
  const Pretrained loaded = Pretrained::load(source.folder);
  const Copy used("llama3");
  const Contents before = contents_of(used.folder);

  // The weights fit under this limit on a file's size, and the tokenizer does not.
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit small{50'000, usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  const std::string error = error_of([&] { loaded.save(used.folder); });
  setrlimit(RLIMIT_FSIZE, &usual);
  (void)std::signal(SIGXFSZ, handler);
  CHECK(error.find("tokenizer.json") != std::string::npos);
  CHECK(contents_of(used.folder) == before);
}

}  // namespace
}  // namespace reel::test
