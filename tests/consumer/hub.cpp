// Needs reel::hub, and through it libcurl and libcrypto, but no header of theirs.
#include <reel/hub.hpp>

int main() { return reel::hub::resolve(".", {.offline = true}) == "." ? 0 : 1; }
