#!/usr/bin/env bash
# Uses qfuse from outside the checkout in all three ways, on Debian's packages:
#   vendoring.sh BUILD [--header-only]
# The CMake projects link the library that BUILD compiled, unless --header-only is given, which
# takes minutes more. FetchContent clones the checkout, so it sees what is committed.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
build=$(cd "$1" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
cp "$root/examples/demo/fashion.onnx" model.onnx
cp -r "$root/examples/vendored" project
prefix=${QFUSE_PREFIX:-${XDG_CACHE_HOME:-$HOME/.cache}/qfuse/conda}
flags=(-std=c++20 -O2 -Wall -Wextra -Werror -I. -DORT_API_MANUAL_INIT
  -isystem "$prefix/include/onnxruntime/core/session" -isystem /usr/include/eigen3)
library=("$build"/libqfuse-{prebuilt,quantizing}.a)
options=()
[ "${2:-}" = --header-only ] || options=(
  -DCMAKE_CXX_FLAGS=-DQFUSE_SEPARATE_COMPILATION -DCMAKE_EXE_LINKER_FLAGS=-Wl,--no-as-needed
  "-DCMAKE_CXX_STANDARD_LIBRARIES=$build/libqfuse-command-prebuilt.a ${library[*]}")
build_project() {
  cmake "${options[@]}" -S "$1" -B "$2" "${@:3}" >/dev/null
  cmake --build "$2" >/dev/null
}

echo "The single headers: the README's program, and a second unit with all tiers and adapters"
"$build/bin/qfuse" simplify --quiet model.onnx -o simple.onnx
mkdir qfuse
cp -r "$root"/single_include/qfuse/* qfuse/
awk '/^```cpp/ { inside = 1; next } inside && /^```/ { exit } inside' "$root/README.md" >main.cpp
printf '#include <%s>\n' qfuse/{engine,onnx}.hpp qfuse/adapters/*.hpp qfuse/qfuse.hpp >other.cpp
g++ "${flags[@]}" main.cpp other.cpp -lonnx -lonnx_proto -lprotobuf -pthread
./a.out simple.onnx fused.onnx | grep '^[1-9]'

echo "They leave no macro but the version and their guards"
g++ "${flags[@]}" -E -dM other.cpp >macros
if grep '^#define QFUSE' macros | grep -vE 'QFUSE_VERSION|_HPP '; then exit 1; fi

echo "The same program with separate compilation, against the library that the build compiled"
g++ "${flags[@]}" -DQFUSE_SEPARATE_COMPILATION main.cpp other.cpp \
  "${library[@]}" -lonnx -lonnx_proto -lprotobuf -pthread
./a.out simple.onnx separate.onnx
cmp fused.onnx separate.onnx

echo "The engine's single header alone, compiled once, with no ONNX"
mkdir -p alone/qfuse/adapters
cp --parents qfuse/engine.hpp qfuse/adapters/boost_graph.hpp alone
echo '#define QFUSE_IMPLEMENTATION' >engine.cpp
printf '#include <qfuse/%s.hpp>\n' engine adapters/boost_graph >>engine.cpp
g++ -std=c++20 -Wall -Wextra -Werror -DQFUSE_SEPARATE_COMPILATION -Ialone engine.cpp \
  "$root/tests/compile/engine_alone.cpp" -MD
./a.out
if grep -E 'onnx|protobuf' ./*.d; then exit 1; fi

echo "An installed package and its command"
cmake --install "$build" --prefix installed >/dev/null
installed/bin/qfuse explain model.onnx | grep -c quantize-weight
build_project project found "-DCMAKE_PREFIX_PATH=$work/installed"
found/count_layers model.onnx | grep '^8 layers'

echo "A command of one's own, from the installed package"
mkdir own
cp "$root/tests/command/extended.cpp" own/
cat >own/CMakeLists.txt <<'END'
cmake_minimum_required(VERSION 3.21)
project(npu LANGUAGES CXX)
find_package(qfuse REQUIRED COMPONENTS command)
add_executable(npu extended.cpp)
target_link_libraries(npu PRIVATE qfuse::command)
END
build_project own own/build "-DCMAKE_PREFIX_PATH=$work/installed"
own/build/npu explain model.onnx | grep -c own-conv

echo "FetchContent, which builds nothing of qfuse's own"
git init --quiet --bare qfuse.git
git -C qfuse.git fetch --quiet --update-shallow "$root" HEAD:refs/heads/main
build_project project fetched "-DQFUSE_URL=file://$work/qfuse.git"
fetched/count_layers model.onnx | grep '^8 layers'
[ "$(find fetched -name '*.o' | wc -l)" -eq 1 ]
