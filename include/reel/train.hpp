#pragma once

// The pieces that a training loop calls. Link reel::train.
#include "reel/train/batches.hpp"
#include "reel/train/exponential_average.hpp"
#include "reel/train/finetune.hpp"
#include "reel/train/fingerprint.hpp"
#include "reel/train/metrics.hpp"
#include "reel/train/outputs.hpp"
#include "reel/train/perplexity.hpp"
#include "reel/train/progress.hpp"
#include "reel/train/run.hpp"
#include "reel/train/signals.hpp"
#include "reel/train/split.hpp"
#include "reel/train/table.hpp"
#include "reel/train/tensorboard.hpp"
#include "reel/train/token_examples.hpp"
#include "reel/train/token_writer.hpp"
