#pragma once

// Macros, so that a program can test for a later release's features with #if.
#define REEL_VERSION_MAJOR 2
#define REEL_VERSION_MINOR 0
#define REEL_VERSION_PATCH 0
