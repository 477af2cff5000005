// The decoding engine on a real model. engine.py runs this, and prints the ratios.
#include <algorithm>
#include <iostream>
#include <map>
#include <nlohmann/json.hpp>

#include "harness.hpp"
#include "reel/reel.hpp"

using namespace reel;
using nlohmann::json;

namespace {

struct Setting {
  nn::Pretrained pretrained;
  Tokenizer tokenizer;
  /// What engine.py gives on stdin.
  json input;

  nn::Chat chat() const {
    nn::Chat chat(pretrained);
    chat.options().sampling.temperature = 0;
    return chat;
  }
};

Sequences random_prompts(Dim count, Dim length) {
  Sequences prompts;
  for (Dim i = 0; i < count; ++i)
    prompts.push_back(randint(Key(i), {length}, 100, 40'000).to_vector<Dim>());
  return prompts;
}

/// Each work's times, in alternating order, after a round that is not counted.
json alternate(const Setting& setting,
               const std::map<std::string, std::function<double()>>& works) {
  json times;
  for (int round = 0; round <= setting.input["rounds"]; ++round) {
    const auto run = [&](const auto& work) {
      const double seconds = work.second();
      if (round > 0) times[work.first].push_back(seconds);
    };
    round % 2 == 0 ? void(std::for_each(works.begin(), works.end(), run))
                   : void(std::for_each(works.rbegin(), works.rend(), run));
  }
  return times;
}

double seconds_for(const Setting& setting, const Sequences& prompts,
                   const nn::GenerateOptions& options) {
  return bench::seconds_of([&] { generate(Key(1), setting.pretrained.model(), prompts, options); });
}

json mixed(const Setting& setting) {
  const nn::GenerateOptions options{.max_tokens = 20, .sampling = {.temperature = 0}};
  const Sequences short_ones = random_prompts(15, 6);
  Sequences all = short_ones;
  all.push_back(randint(Key(99), {300}, 100, 40'000).to_vector<Dim>());
  // The weights are packed by the end of this.
  seconds_for(setting, {{1}}, {.max_tokens = 40});
  release_cached_memory();
  const Dim before = memory_stats().live_bytes;
  seconds_for(setting, all, options);
  const double memory = static_cast<double>(memory_stats().peak_bytes - before) / 1e6;
  json result =
      alternate(setting, {{"together", [&] { return seconds_for(setting, all, options); }},
                          {"apart", [&] {
                             return seconds_for(setting, {all.back()}, options) +
                                    seconds_for(setting, short_ones, options);
                           }}});
  result["memory_mb"] = memory;
  return result;
}

json turns(const Setting& setting) {
  nn::Chat chat = setting.chat();
  Dim old_tokens = 0;
  for (const char* text : {"Name a river.", "Where does it start?", "And where does it end?"}) {
    const nn::Reply reply = chat.say(text);
    old_tokens = reply.prompt_tokens + std::ssize(reply.tokens);
  }
  const nn::Reply fourth = chat.say("Name a town on its banks.");
  return {{"read", fourth.read_tokens},
          {"new", fourth.prompt_tokens - old_tokens},
          {"all", fourth.prompt_tokens}};
}

json sampled(const Setting& setting) {
  Sequences prompts;
  for (int i = 0; i < 16; ++i)
    prompts.push_back(setting.tokenizer.encode(std::to_string(i) + ". Once upon a"));
  const auto with = [&](const nn::SamplingOptions& sampling) {
    return [=, &setting] {
      return seconds_for(setting, prompts, {.max_tokens = 32, .sampling = sampling});
    };
  };
  return alternate(setting,
                   {{"greedy", with({.temperature = 0})},
                    {"top-k and top-p", with({.temperature = 0.8, .top_k = 40, .top_p = 0.95})},
                    {"top-p", with({.top_p = 0.95})},
                    {"temperature", with({})}});
}

/// The seconds from a reply's first token to its last, for each.
double seconds_per_token(nn::Chat chat, const std::string& text) {
  std::vector<std::chrono::steady_clock::time_point> times;
  chat.options().on_token = [&](Dim, Dim) {
    times.push_back(std::chrono::steady_clock::now());
    return true;
  };
  chat.say(text);
  return std::chrono::duration<double>(times.back() - times.front()).count() /
         static_cast<double>(times.size() - 1);
}

json schema(const Setting& setting) {
  const auto with = [&](bool is_constrained) {
    return [=, &setting] {
      nn::Chat chat = setting.chat();
      chat.options().max_tokens = 100;
      chat.options().processors = {nn::processors::min_tokens(100)};
      // A new one each time, so that it has worked nothing out yet.
      if (is_constrained)
        chat.options().constraint =
            Constraint::json_schema(setting.input["schema"].dump(), setting.tokenizer);
      return seconds_per_token(std::move(chat), "List eight famous scientists as JSON.");
    };
  };
  return alternate(setting, {{"free", with(false)}, {"schema", with(true)}});
}

json speculation(const Setting& setting) {
  std::vector<std::vector<Dim>> replies;
  const auto with = [&](Dim guesses) {
    return [=, &setting, &replies] {
      nn::Chat chat = setting.chat();
      chat.options().max_tokens = 120;
      chat.options().speculation = guesses;
      return bench::seconds_of([&] { replies.push_back(chat.say(setting.input["edit"]).tokens); });
    };
  };
  json result = alternate(setting, {{"plain", with(0)}, {"speculation", with(15)}});
  if (std::ranges::count(replies, replies[0]) != std::ssize(replies))
    fail("speculation changed the reply");
  result["reply"] = setting.tokenizer.decode(replies[0]);
  return result;
}

double seconds_to_serve(const Setting& setting, const json& requests,
                        const nn::EngineOptions& options) {
  nn::Engine engine(setting.pretrained.model(), options);
  return bench::seconds_of([&] {
    for (const json& request : requests) {
      engine.add({request["prompt"],
                  {.max_tokens = request["n_predict"], .sampling = {.temperature = 0}}});
    }
    while (!engine.is_idle()) engine.step();
  });
}

json requests(const Setting& setting) {
  seconds_for(setting, {{1}}, {.max_tokens = 2});
  return {{"seconds", seconds_to_serve(setting, setting.input["requests"], {.max_running = 16})}};
}

json reproducible(const Setting& setting) {
  std::map<std::string, std::function<double()>> works;
  for (const Dim count : {1, 16}) {
    json some;
    for (const auto& prompt : random_prompts(count, 32))
      some.push_back({{"prompt", prompt}, {"n_predict", 24}});
    for (const bool is_on : {false, true}) {
      works[std::to_string(count) + (is_on ? " on" : " off")] = [=, &setting] {
        return seconds_to_serve(setting, some, {.reproducible = is_on});
      };
    }
  }
  return alternate(setting, works);
}

}  // namespace

int main() {
  const std::map<std::string, json (*)(const Setting&)> works{{"mixed", mixed},
                                                              {"turns", turns},
                                                              {"sampled", sampled},
                                                              {"schema", schema},
                                                              {"speculation", speculation},
                                                              {"requests", requests},
                                                              {"reproducible", reproducible}};
  const json input = json::parse(std::cin);
  set_threads(input["threads"]);
  const std::string model = input["model"];
  std::cout << works.at(input["work"])({nn::Pretrained::load(model), Tokenizer::load(model), input})
            << '\n';
}
