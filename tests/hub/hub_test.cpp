// Against a hub of our own, on the loopback interface.
#include "reel/hub.hpp"

#include <fmt/core.h>
#include <openssl/evp.h>

#include <algorithm>
#include <array>
#include <future>
#include <set>

#include "hub/response.hpp"
#include "hub/server.hpp"
#include "io/scratch.hpp"

namespace reel::test {
namespace {

namespace fs = std::filesystem;
using Files = std::map<std::string, std::string>;
using Names = std::set<std::string>;

std::string etag_for(const std::string& name, const std::string& bytes) {
  const bool is_large = name.ends_with(".safetensors");
  const std::string hashed = is_large ? bytes : fmt::format("blob {}", bytes.size()) + '\0' + bytes;
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned size = 0;
  EVP_Digest(hashed.data(), hashed.size(), digest.data(), &size,
             is_large ? EVP_sha256() : EVP_sha1(), nullptr);
  std::string digits;
  for (unsigned i = 0; i < size; ++i) digits += fmt::format("{:02x}", digest[i]);
  return digits;
}

Names files_in(const fs::path& folder) {
  Names names;
  for (const fs::path& path : fs::directory_iterator(folder)) names.insert(path.filename());
  return names;
}

std::string bytes_in(const fs::path& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

/// Like the real one, it redirects weights to a second server.
struct Hub : Scratch {
  Hub() {
    for (const char* name :
         {"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE",
          "HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "HF_TOKEN_PATH", "HF_HUB_DISABLE_IMPLICIT_TOKEN",
          "HF_HUB_DISABLE_SYMLINKS", "HF_HUB_ETAG_TIMEOUT"}) {
      unsetenv(name);
    }
    setenv("HF_HOME", folder.c_str(), 1);
    setenv("HF_ENDPOINT", (server.url() + "/").c_str(), 1);
    setenv("no_proxy", "*", 1);
    for (int i = 0; weights.size() < 100'000; ++i) weights += std::to_string(i);
    models["a/b"] = {{"config.json", "{}"},     {"tokenizer.json", "[1]"},
                     {"vocab.json", "[2]"},     {"README.md", "# B"},
                     {"pytorch_model.bin", ""}, {"model.safetensors", weights}};
  }

  Reply answer(const Request& request) {
    const std::size_t middle = request.path.find("/resolve/");
    const std::size_t end = request.path.find('/', middle + 9);
    const std::string revision = request.path.substr(middle + 9, end - middle - 9);
    const std::string name = request.path.substr(end + 1);
    const auto model = models.find(request.path.substr(1, middle - 1));
    if (model == models.end()) return {401, {{"X-Error-Code", "RepoNotFound"}}};
    if (revision != "main" && revision != "refs%2Fpr%2F1" && revision != commit) {
      return {404, {{"X-Error-Code", "RevisionNotFound"}}};
    }
    if (!model->second.contains(name)) return {404, {{"X-Error-Code", "EntryNotFound"}}};
    const std::string& bytes = model->second[name];
    const std::string etag = '"' + etag_for(name, bytes) + '"';
    if (!name.ends_with(".safetensors")) {
      return {200, {{"X-Repo-Commit", commit}, {"ETag", "W/" + etag}}, bytes};
    }
    stored[name] = bytes;
    return {302,
            {{"X-Repo-Commit", commit},
             {"X-Linked-Etag", etag},
             {"X-Linked-Size", std::to_string(bytes.size())},
             {"Location", storage.url() + "/" + name}},
            "Found"};
  }

  Reply answer_from_storage(const Request& request) {
    const std::string& bytes = stored[request.path.substr(1)];
    const std::string range = request.header("Range");
    if (range.empty() || ignores_ranges) return {200, {}, bytes};
    const std::size_t start = std::stoul(range.substr(6));
    const std::string part = fmt::format("bytes {}-{}/{}", start, bytes.size() - 1, bytes.size());
    return {206, {{"Content-Range", part}}, bytes.substr(start)};
  }

  /// Lets a test spoil each reply.
  Reply meddled(const Request& request, Reply reply) const {
    if (meddle) meddle(request, reply);
    return reply;
  }

  std::vector<std::string> ranges_asked() {
    std::vector<std::string> ranges;
    for (const Request& request : storage.take_requests())
      ranges.push_back(request.header("Range"));
    return ranges;
  }

  std::map<std::string, Files> models;
  std::string weights;
  std::string commit = std::string(40, 'c');
  Files stored;
  bool ignores_ranges = false;
  std::function<void(const Request&, Reply&)> meddle;
  fs::path cached = folder + "/hub/models--a--b";
  Server storage{[this](const Request& r) { return meddled(r, answer_from_storage(r)); }};
  Server server{[this](const Request& r) { return meddled(r, answer(r)); }};
};

TEST_CASE_METHOD(Hub,
                 "a name gives a snapshot of the files that reel reads, in the shared layout") {
  std::vector<hub::Progress> reports;
  const fs::path snapshot =
      hub::resolve("a/b", {.progress = [&](const hub::Progress& p) { reports.push_back(p); }});
  CHECK(snapshot == cached / "snapshots" / commit);
  CHECK(files_in(snapshot) == Names{"config.json", "tokenizer.json", "model.safetensors"});
  CHECK((bytes_in(snapshot / "model.safetensors") == weights));
  // This is what `git hash-object` gives for "{}".
  const std::string etag = "9e26dfeeb6e641a33dae4961196235bdb965b21b";
  CHECK(fs::read_symlink(snapshot / "config.json") == "../../blobs/" + etag);
  CHECK(fs::exists(folder + "/hub/.locks/models--a--b/" + etag + ".lock"));
  CHECK(bytes_in(cached / "refs/main") == commit);
  CHECK(fs::exists(cached / ".no_exist" / commit / "generation_config.json"));
  CHECK(files_in(cached / "blobs").size() == 3);
  CHECK(reports.size() > 3);
  CHECK(reports.back().file == "model.safetensors");
  CHECK(reports.back().bytes == std::ssize(weights));
  CHECK(reports.back().total_bytes == std::ssize(weights));
}

TEST_CASE_METHOD(Hub, "a path that exists, or cannot be a name, never reaches the hub") {
  CHECK(hub::resolve(folder) == folder);
  CHECK(hub::resolve(holding("")) == path);
  for (const char* name : {"", "./b", "../b", "/no/b", "a/b/c", "a/..", "a--b", "a/b?x", "a/"}) {
    CHECK_REFUSED(hub::resolve(name), "nor a model's name");
  }
  for (const char* name : {"a/b@", "a/b@..", "a/b@../x", "a/b@/x", "a/b@x//y"}) {
    CHECK_REFUSED(hub::resolve(name), "is not the name of a branch");
  }
  CHECK_REFUSED(hub::resolve("a/b@x", {.revision = "y"}), "names one revision");
  CHECK(server.take_requests().empty());
}

TEST_CASE_METHOD(Hub, "a cached model costs one request, and none if offline or named by commit") {
  CHECK_REFUSED(hub::resolve("a/b", {.offline = true}), "offline");
  const std::string snapshot = hub::resolve("a/b");
  server.take_requests();
  CHECK(hub::resolve("a/b") == snapshot);
  CHECK(server.take_requests().size() == 1);
  CHECK(hub::resolve("a/b@" + commit) == snapshot);
  setenv("HF_HUB_OFFLINE", "Yes", 1);
  CHECK(hub::resolve("a/b") == snapshot);
  CHECK(server.take_requests().empty());
}

TEST_CASE_METHOD(Hub, "the cache serves when the hub is down or no longer lets us in") {
  const std::string snapshot = hub::resolve("a/b");
  for (const int status : {0, 401, 503}) {
    meddle = [status](const Request&, Reply& reply) { reply = {status}; };
    CHECK(hub::resolve("a/b") == snapshot);
  }
  meddle = [](const Request&, Reply& reply) { reply = {0}; };
  fs::remove(fs::canonical(snapshot + "/model.safetensors"));
  CHECK_REFUSED(hub::resolve("a/b"), "cannot reach " + server.url());
  meddle = nullptr;
  CHECK((bytes_in(hub::resolve("a/b") + "/model.safetensors") == weights));
}

TEST_CASE_METHOD(Hub, "the weights may be left for later") {
  CHECK(files_in(hub::resolve("a/b", {.weights = false})) ==
        Names{"config.json", "tokenizer.json"});
  CHECK_REFUSED(hub::resolve("a/b", {.offline = true}), "has no safetensors weights");
  CHECK(files_in(hub::resolve("a/b")).size() == 3);
}

TEST_CASE_METHOD(Hub, "a branch that moves fetches what changed, and a failure keeps the old one") {
  const std::string old = hub::resolve("a/b");
  commit = std::string(40, 'd');
  models["a/b"]["tokenizer.json"] = "[3]";
  meddle = [](const Request& request, Reply& reply) {
    if (request.path.ends_with("model.safetensors")) reply = {400};
  };
  CHECK_REFUSED(hub::resolve("a/b"), "status 400");
  CHECK(hub::resolve("a/b", {.offline = true}) == old);
  meddle = nullptr;
  CHECK(bytes_in(hub::resolve("a/b") + "/tokenizer.json") == "[3]");
  CHECK(bytes_in(cached / "refs/main") == commit);
  CHECK(storage.take_requests().size() == 1);
  hub::resolve("a/b", {.revision = "refs/pr/1"});
  CHECK(bytes_in(cached / "refs/refs/pr/1") == commit);
}

TEST_CASE_METHOD(Hub, "fetching a newer tokenizer leaves the cached weights in use offline") {
  const std::string old = hub::resolve("a/b");
  commit = std::string(40, 'd');
  CHECK(hub::resolve("a/b", {.weights = false}) == cached / "snapshots" / commit);
  CHECK(hub::resolve("a/b", {.offline = true}) == old);
}

TEST_CASE_METHOD(Hub, "a broken download goes on where it stopped") {
  meddle = [](const Request&, Reply& reply) { reply.cut = 40'000; };
  CHECK((bytes_in(hub::resolve("a/b") + "/model.safetensors") == weights));
  CHECK(ranges_asked() == std::vector<std::string>{"", "bytes=40000-", "bytes=80000-"});
}

TEST_CASE_METHOD(Hub, "a later call resumes a download that its caller stopped") {
  Dim fetched = 0;
  const auto stop = [&](const hub::Progress& progress) {
    fetched = progress.bytes;
    if (progress.file == "model.safetensors") throw std::logic_error("stop");
  };
  meddle = [](const Request&, Reply& reply) { reply.cut = 40'000; };
  CHECK_THROWS_AS(hub::resolve("a/b", {.progress = stop}), std::logic_error);
  meddle = nullptr;
  CHECK_REFUSED(hub::resolve("a/b", {.offline = true}), "offline");
  std::vector<std::string> ranges{"", fmt::format("bytes={}-", fetched)};
  SECTION("from its end") {}
  SECTION("from the start, if the server ignores ranges") { ignores_ranges = true; }
  SECTION("from the start, if what was kept is damaged") {
    std::fstream(cached / "blobs" / (etag_for(".safetensors", weights) + ".incomplete")) << "x";
    ranges.emplace_back();
  }
  CHECK((bytes_in(hub::resolve("a/b") + "/model.safetensors") == weights));
  CHECK(ranges_asked() == ranges);
}

TEST_CASE_METHOD(Hub, "a download that gets no further is given up") {
  ignores_ranges = true;
  meddle = [](const Request&, Reply& reply) { reply.cut = 1000; };
  CHECK_REFUSED(hub::resolve("a/b"), "model.safetensors of 'a/b' keeps breaking off");
}

TEST_CASE_METHOD(Hub, "a file with the wrong bytes never enters the cache") {
  for (const std::string name : {"config.json", "model.safetensors"}) {
    meddle = [name](const Request& request, Reply& reply) {
      if (request.path.ends_with(name)) reply.body[1] ^= 1;
    };
    CHECK_REFUSED(hub::resolve("a/b"), name + " of 'a/b' does not have the hash");
    CHECK_FALSE(fs::exists(cached / "snapshots" / commit / name));
    CHECK_FALSE(fs::exists(cached / "blobs" / etag_for(name, models["a/b"][name])));
  }
}

TEST_CASE_METHOD(Hub, "the token goes to the hub, and follows no redirect away from it") {
  std::ofstream(folder + "/token") << "hf_file\r\n";
  models["c/d"] = models["a/b"];
  // A renamed model redirects within the hub. The same server under another name is another host.
  meddle = [&](const Request& request, Reply& reply) {
    if (request.path.starts_with("/old/b/")) {
      reply = {307, {{"Location", "/a" + request.path.substr(4)}}};
    } else if (request.path.starts_with("/far/b/")) {
      reply = {307, {{"Location", server.url("localhost") + "/back" + request.path.substr(6)}}};
    } else if (request.path.starts_with("/back/")) {
      reply = {307, {{"Location", server.url() + "/c/d" + request.path.substr(5)}}};
    }
  };
  hub::resolve("old/b");
  hub::resolve("far/b");
  Names seen;
  for (const Request& request : server.take_requests()) {
    seen.insert(request.path.substr(0, 4) + " " + request.header("Authorization"));
  }
  for (const Request& request : storage.take_requests()) {
    seen.insert("storage " + request.header("Authorization"));
  }
  CHECK(seen == Names{"/old Bearer hf_file", "/a/b Bearer hf_file", "/far Bearer hf_file", "/bac ",
                      "/c/d ", "storage "});
}

TEST_CASE_METHOD(Hub, "the environment names the token and the cache") {
  const auto token_sent = [&] {
    hub::resolve("a/b");
    return server.take_requests().back().header("Authorization");
  };
  CHECK(token_sent().empty());
  std::ofstream(folder + "/token") << "hf_file";
  setenv("HF_TOKEN", "hf_variable", 1);
  CHECK(token_sent() == "Bearer hf_variable");
  setenv("HF_TOKEN", "hf_a\r\nHost: b", 1);
  CHECK_REFUSED(token_sent(), "the token in HF_TOKEN has a space");
  setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1", 1);
  CHECK(token_sent().empty());

  setenv("HF_HUB_CACHE", (folder + "/other").c_str(), 1);
  setenv("HF_HUB_DISABLE_SYMLINKS", "1", 1);
  const std::string snapshot = hub::resolve("a/b");
  CHECK(snapshot == folder + "/other/models--a--b/snapshots/" + commit);
  CHECK(fs::is_regular_file(fs::symlink_status(snapshot + "/config.json")));
  setenv("HF_HUB_ETAG_TIMEOUT", "soon", 1);
  CHECK_REFUSED(hub::resolve("a/b"), "HF_HUB_ETAG_TIMEOUT must be a whole number");
}

TEST_CASE("a redirect may lead only to HTTP, and not from HTTPS to it") {
  using detail::redirected;
  CHECK(redirected("https://a.invalid/b/c", "/d?e") == "https://a.invalid/d?e");
  CHECK(detail::origin_of("https://a.invalid:1@b.invalid/c") == "https://b.invalid:443");
  CHECK_REFUSED(redirected("https://a.invalid/", "http://a.invalid/"), "from HTTPS to HTTP");
  CHECK_REFUSED(redirected("http://a.invalid/", "ftp://a.invalid/b"), "not a URL of HTTP");
}

TEST_CASE_METHOD(Hub, "an index brings its shards, and may name nothing outside the folder") {
  Files& files = models["a/b"];
  files.erase("model.safetensors");
  CHECK_REFUSED(hub::resolve("a/b"), "'a/b' on the hub has no safetensors weights");
  const auto with_shard = [&](const std::string& name) {
    fs::remove_all(cached);
    files["model.safetensors.index.json"] =
        R"({"weight_map": {"x": "1.safetensors", "y": "1.safetensors", "z": ")" + name + "\"}}";
    return hub::resolve("a/b");
  };
  files["1.safetensors"] = "one";
  files["2.safetensors"] = "";
  files["3.safetensors"] = "unused";
  CHECK(files_in(with_shard("2.safetensors")) == Names{"config.json", "tokenizer.json",
                                                       "1.safetensors", "2.safetensors",
                                                       "model.safetensors.index.json"});
  CHECK_REFUSED(with_shard("4.safetensors"), "has no 4.safetensors");
  CHECK_REFUSED(with_shard("pytorch_model.bin"), "not a safetensors file");
  for (const std::string start : {"../", "x/", "..\\\\", "x\\u0000"}) {
    CHECK_REFUSED(with_shard(start + "2.safetensors"), "named without a folder");
  }
  CHECK_REFUSED(with_shard(folder + "/2.safetensors"), "named without a folder");
}

TEST_CASE_METHOD(Hub, "a sentence-transformers model brings its modules, from subfolders alone") {
  const Files files{{"config.json", "{}"},
                    {"vocab.txt", "[UNK]"},
                    {"model.safetensors", weights},
                    {"modules.json", R"([{"path": ""}, {"path": "1_Pooling"},
                         {"path": "2_Dense", "type": "models.Dense"}, {"path": "3_Normalize"}])"},
                    {"sentence_bert_config.json", "[1]"},
                    {"config_sentence_transformers.json", "[2]"},
                    {"1_Pooling/config.json", "[3]"},
                    {"2_Dense/config.json", "[4]"},
                    {"2_Dense/model.safetensors", "dense"}};
  models["a/b"] = models["c/d"] = files;
  const fs::path snapshot = hub::resolve("a/b");
  for (const auto& [name, bytes] : files) CHECK((bytes_in(snapshot / name) == bytes));
  CHECK(fs::read_symlink(snapshot / "2_Dense/config.json").parent_path() == "../../../blobs");
  server.take_requests();
  hub::resolve("a/b@" + commit);
  CHECK(server.take_requests().empty());

  models["c/d"]["modules.json"] = R"([{"path": "../up"}])";
  CHECK_REFUSED(hub::resolve("c/d"), "not the name of a subfolder");
}

TEST_CASE_METHOD(Hub, "a commit or an etag that is no hash is refused, as both become paths") {
  meddle = [](const Request&, Reply& reply) { reply.headers["X-Repo-Commit"] = "../../x"; };
  CHECK_REFUSED(hub::resolve("a/b"), "names no commit");
  meddle = [](const Request&, Reply& reply) { reply.headers["ETag"] = "../../x"; };
  CHECK_REFUSED(hub::resolve("a/b"), "is not a hash");
  CHECK(file_count() == 0);
}

TEST_CASE_METHOD(Hub, "an adapter brings its base model") {
  models["c/d"] = {
      {"adapter_config.json", R"({"base_model_name_or_path": "a/b", "revision": null})"},
      {"adapter_model.safetensors", "lora"}};
  CHECK(files_in(hub::resolve("c/d", {.base = false})).size() == 2);
  CHECK_REFUSED(hub::resolve("c/d", {.offline = true}), "'a/b' is no folder");
  hub::resolve("c/d");
  CHECK(files_in(hub::resolve("a/b", {.offline = true})).size() == 3);
}

TEST_CASE_METHOD(Hub, "the path of a snapshot in a cache that is gone stands for its name") {
  const std::string gone = folder + "/gone/models--a--b/snapshots/";
  CHECK(hub::resolve(gone + commit) == cached / "snapshots" / commit);
  CHECK(hub::resolve(gone + commit + "/", {.revision = "main", .offline = true}) ==
        cached / "snapshots" / commit);
  for (const std::string& other : {gone + "main", folder + "/models--..--b/snapshots/" + commit}) {
    CHECK_REFUSED(hub::resolve(other), "nor a model's name");
  }
}

TEST_CASE_METHOD(Hub, "each refusal of the hub says what to do") {
  CHECK_REFUSED(hub::resolve("a/c"), "shows no such model; if it is private, set HF_TOKEN");
  CHECK_REFUSED(hub::resolve("a/b@v2"), "'a/b' has no revision 'v2'");
  meddle = [](const Request&, Reply& reply) { reply = {403, {{"X-Error-Code", "GatedRepo"}}}; };
  CHECK_REFUSED(hub::resolve("a/b"), "'a/b' is gated; accept its terms");
  meddle = [](const Request&, Reply& reply) { reply = {404}; };
  CHECK_REFUSED(hub::resolve("a/b"), "has no model of that name");
  meddle = [](const Request& request, Reply& reply) {
    reply = {307, {{"Location", request.path}}};
  };
  CHECK_REFUSED(hub::resolve("a/b"), "redirects more than 10 times");
  meddle = [](const Request&, Reply& reply) { reply.headers["Content-Length"] = "100000001"; };
  CHECK_REFUSED(hub::resolve("a/b"), "over the limit of 100000000 bytes");
}

TEST_CASE_METHOD(Hub, "callers that race for a model download it once") {
  std::vector<std::future<std::string>> calls(4);
  for (auto& call : calls)
    call = std::async(std::launch::async, [] { return hub::resolve("a/b"); });
  for (auto& call : calls) CHECK((bytes_in(call.get() + "/model.safetensors") == weights));
  CHECK(storage.take_requests().size() == 1);
}

}  // namespace
}  // namespace reel::test
