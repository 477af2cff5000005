#!/usr/bin/env bash
# Usage: aarch64.sh BUILD [TEST...]
# Cross-compiles for aarch64 and runs the reference cases, and any named suites, under qemu-user.
set -euo pipefail

checkout=$(cd "$(dirname "$0")/../.." && pwd)
mkdir -p "$1"
build=$(cd "$1" && pwd)
shift
sysroot=$build/sysroot
triple=aarch64-linux-gnu

# Debian 12's packages are unpacked, not installed, so the system gains no second architecture.
unpack_libraries() {
  local work=$build/packages package
  mkdir -p "$work/lists/partial"
  cd "$work"
  local apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64
    -o APT::Sandbox::User="$(id -un)" -o Dir::State::Lists="$work/lists" -o Dir::Cache="$work")
  "${apt[@]}" update
  "${apt[@]}" download libopenblas-pthread-dev libopenblas0-pthread libgfortran5 libfmt-dev libfmt9 \
    libhwy-dev libhwy1 libpcre2-dev libpcre2-8-0 libutf8proc-dev libutf8proc2 zlib1g-dev \
    libcsv-dev libcsv3 nlohmann-json3-dev catch2
  for package in *.deb; do dpkg-deb --extract "$package" unpacked; done
  mv unpacked "$sysroot"
}

[[ -d $sysroot ]] || unpack_libraries
libraries=$sysroot/usr/lib/$triple
cmake -S "$checkout" -B "$build" -G Ninja --log-level=WARNING \
  -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 -DCMAKE_CXX_COMPILER=$triple-g++ \
  -DCMAKE_CROSSCOMPILING_EMULATOR="qemu-aarch64;-L;/usr/$triple" \
  -DCMAKE_PREFIX_PATH="$sysroot/usr" -DCMAKE_LIBRARY_PATH="$libraries/openblas-pthread" \
  -DCMAKE_INCLUDE_PATH="$sysroot/usr/include/$triple/openblas-pthread" \
  -DCMAKE_EXE_LINKER_FLAGS="-Wl,--disable-new-dtags,-rpath,$libraries" \
  -DCMAKE_DISABLE_FIND_PACKAGE_MPI=ON -DCMAKE_UNITY_BUILD=ON \
  -DREEL_WERROR=ON -DREEL_BUILD_CLI=OFF -DREEL_BUILD_EXAMPLES=OFF -DREEL_BUILD_BENCHMARKS=OFF >/dev/null
cmake --build "$build" --target reference_cases compatibility_v{1,2} "${@/%/_tests}"
tests=$(IFS='|' && echo "$*")
ctest --test-dir "$build" --output-on-failure --no-tests=error \
  -R "^(reference|reference_blas|compatibility_v[12]${tests:+|$tests})\$"
