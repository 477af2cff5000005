// Needs reel::train, and through it libcsv's library, but no header of libcsv's.
#include <reel/train.hpp>

int main() { return reel::train::Table::parse("a;b\n1;2\n", "table").numbers("b")[0] == 2 ? 0 : 1; }
