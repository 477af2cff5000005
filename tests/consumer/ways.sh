#!/usr/bin/env bash
# Usage: ways.sh BUILD [WAY...]
# Builds and runs the consumer in each way that a user may get reel, outside the checkout.
set -euo pipefail

consumer=$(cd "$(dirname "$0")" && pwd)
checkout=$(cd "$consumer/../.." && pwd)
build=$(cd "$1" && pwd)
shift
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export OMP_WAIT_POLICY=passive

fail() {
  echo "ways.sh: $*" >&2
  exit 1
}

quietly() { "$@" >log 2>&1 || fail "$* failed: $(cat log)"; }

build_and_run() {
  quietly cmake -S "$consumer" -B build -G Ninja "$@"
  quietly cmake --build build
  build/consumer
}

install_and_move() {
  quietly cmake --install "$build" --prefix "$PWD/first"
  mv first moved
}

# try_command PREFIX
try_command() {
  quietly "$1/bin/reel" generate --model "$checkout/tests/reference/pretrained/gpt2" \
    --prompt "the reel" --greedy --max-tokens 3 --ids
  [[ $(cat log) == "47 47 206" ]] || fail "the command gave: $(cat log)"
}

pack() { quietly cpack --config "$build/CPackConfig.cmake" -G "$1" -B "$PWD"; }

link_by_pkg_config() {
  local flags
  read -ra flags < <(PKG_CONFIG_PATH=$(dirname "$(find moved -name reel.pc)") \
    pkg-config --cflags --libs "${package:-reel}")
  c++ -std=c++20 "$@" "${flags[@]}"
}

by_pkg_config() {
  install_and_move
  link_by_pkg_config "$consumer/main.cpp" "$@"
}

way_prefix() {
  install_and_move
  try_command moved
  build_and_run -DCMAKE_PREFIX_PATH="$PWD/moved" -DWITH_TRAIN=ON -DWITH_HUB=ON -DWITH_MEDIA=ON
}

# It fetches the last commit, not the working tree.
fetch() {
  build_and_run -DREEL_GIT_URL="file://$checkout" -DCMAKE_EXPORT_COMPILE_COMMANDS=ON \
    -DREEL_GIT_TAG="$(git -C "$checkout" rev-parse HEAD)" "$@"
  local commands=build/compile_commands.json own
  ! grep -E 'reel-(src|build)/(cli|tests|examples|benchmarks)/' $commands || fail "more than the library is built"
  grep -q '"command".* -O3 .*reel-src/src/cpu/' $commands || fail "the kernels are not optimised"
  own=$(grep '"command".*/consumer\.dir/' $commands)
  [[ ! ${own/ -ffast-math/} =~ \ -[DOWfm] ]] || fail "flags have leaked into the consumer: $own"
}

way_fetch() {
  fetch -DWITH_TRAIN=ON -DWITH_HUB=ON -DWITH_MEDIA=ON
}

# The same in half the time, and from a project whose -ffast-math must not reach reel.
way_fetch-unity() {
  fetch -DCMAKE_UNITY_BUILD=ON -DCMAKE_UNITY_BUILD_BATCH_SIZE=24 -DCMAKE_CXX_FLAGS=-ffast-math
  build/not_finite || fail "under -ffast-math, a step took a gradient of NaN"
}

way_tarball() {
  pack TGZ
  mkdir unpacked
  tar -xzf reel-*.tar.gz -C unpacked --strip-components=1
  try_command unpacked
  build_and_run -DCMAKE_PREFIX_PATH="$PWD/unpacked" -DWITH_TRAIN=ON -DWITH_HUB=ON -DWITH_MEDIA=ON
}

way_deb() {
  pack DEB
  [[ $(dpkg-deb --field libreel-dev_*.deb Depends) == *"libopenblas-dev (>= "*"libfmt-dev (<< "* ]] ||
    fail "the dependencies have no bounds"
  dpkg-deb --extract libreel-dev_*.deb root
  [[ -s root/usr/share/doc/libreel-dev/copyright ]] || fail "there is no copyright file"
  try_command root/usr
  build_and_run -DCMAKE_PREFIX_PATH="$PWD/root/usr" -DWITH_TRAIN=ON -DWITH_HUB=ON -DWITH_MEDIA=ON
}

way_pkg-config() {
  by_pkg_config -o consumer
  ./consumer
  package=reel-train link_by_pkg_config "$consumer/train.cpp" -o train
  ./train
  package=reel-hub link_by_pkg_config "$consumer/hub.cpp" -o hub
  ./hub
  package=reel-media link_by_pkg_config "$consumer/media.cpp" -o media
  ./media
  [[ -z $(find moved -name reel-mpi.pc) ]] ||
    package=reel-mpi link_by_pkg_config "$consumer/ranks.cpp" -o ranks
}

way_shared-library() {
  by_pkg_config -shared -fPIC -Wl,--no-undefined -Dmain=train -o libtrain.so
  c++ -x c++ - -L. -ltrain -o host <<<'int train(); int main() { return train(); }'
  LD_LIBRARY_PATH=. ./host
}

# The whole API, compiled by another compiler than the library was.
way_other-compiler() {
  install_and_move
  local frozen=$checkout/tests/compatibility/v1 source
  for source in "$frozen"/*.cpp; do
    [[ $source == */ranks.cpp ]] || clang++-19 -std=c++20 -w -Imoved/include -c "$source"
  done
  link_by_pkg_config ./*.o -o frozen
  ./frozen "$frozen/files" scratch
  frozen=$checkout/tests/compatibility/v2
  printf '#include "%s"\n' "$frozen"/*.cpp | clang++-19 -std=c++20 -w -Imoved/include -c -x c++ - -o v2.o
  package=reel-train link_by_pkg_config v2.o -o frozen
  ./frozen "$frozen/files" scratch
  echo passed
}

(($# > 0)) || set -- prefix tarball deb pkg-config shared-library other-compiler fetch
for way; do
  [[ $(type -t "way_$way") == function ]] || fail "there is no way '$way'"
  mkdir "$work/$way"
  cd "$work/$way"
  echo -n "$way: "
  "way_$way"
done
