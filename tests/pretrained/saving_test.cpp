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
