#!/usr/bin/env bash
# Installs a build, and uses it from outside the checkout as the examples' readers would.
set -euo pipefail
build=$1
examples=$2
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cmake --install "$build" --prefix "$scratch/prefix"
cp -r "$examples/." "$scratch"
cd "$scratch"

for example in loss plugin; do
  cmake -S "$example" -B "$example/build" -DCMAKE_BUILD_TYPE=Release -DCMAKE_PREFIX_PATH="$scratch/prefix"
  cmake --build "$example/build"
done
for program in loss_in_c loss_in_cpp; do
  test "$("loss/build/$program")" = "cost 1.3863, gradients 0.75 -0.75 -0.5 0.5"
done
prefix/bin/rnntlab verify --load plugin/build/libexample.so
