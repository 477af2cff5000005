#include "bandwidth.hpp"

#include <iostream>

int main(int argc, char** argv) {
  reel::bench::parse_flags(argc, argv, "Measures how fast the threads can read memory");
  std::cout << "{\"bytes_per_second\": " << reel::bench::memory_bandwidth() << "}\n";
}
