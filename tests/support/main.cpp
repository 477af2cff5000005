#define CATCH_CONFIG_RUNNER
#include "support/catch.hpp"

// The address sanitizer asks for this. Some tests request more memory than there is.
extern "C" const char* __asan_default_options() { return "allocator_may_return_null=1"; }

int main(int argc, char** argv) { return Catch::Session().run(argc, argv); }
