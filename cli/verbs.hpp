#pragma once

#include <CLI/CLI.hpp>

#include "command.hpp"
#include "program.hpp"

// Each of these gives a verb its flags and its action. The table of verbs is in command.cpp.
namespace cli {

void define_tokenize(CLI::App& verb, const Frontend& frontend);
void define_generate(CLI::App& verb, const Frontend& frontend);
void define_chat(CLI::App& verb, const Frontend& frontend);
void define_perplexity(CLI::App& verb, const Frontend& frontend);
void define_finetune(CLI::App& verb, const Frontend& frontend);
void define_embed(CLI::App& verb, const Frontend& frontend);
void define_classify(CLI::App& verb, const Frontend& frontend);
void define_transcribe(CLI::App& verb, const Frontend& frontend);
void define_tag(CLI::App& verb, const Frontend& frontend);
void define_answer(CLI::App& verb, const Frontend& frontend);
void define_rerank(CLI::App& verb, const Frontend& frontend);
void define_search(CLI::App& verb, const Frontend& frontend);
void define_evaluate(CLI::App& verb, const Frontend& frontend);
void define_merge(CLI::App& verb, const Frontend& frontend);
void define_convert(CLI::App& verb, const Frontend& frontend);
void define_bench(CLI::App& verb, const Frontend& frontend);
void define_info(CLI::App& verb, const Frontend& frontend);

}  // namespace cli
