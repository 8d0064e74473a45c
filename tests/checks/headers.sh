#!/usr/bin/env bash
# Every public header compiles alone, and twice over, as C99 and as C++11. Each forwarding header
# declares its operator.
# Usage: headers.sh CC CXX PUBLIC_DIR FORWARDING_DIR
set -euo pipefail
cc=$1 cxx=$2 public=$3 forwarding=$4
flags=(-Wall -Wextra -pedantic -Werror -fsyntax-only -I "$public" -I "$forwarding")

headers=$(find "$public" "$forwarding" -name '*.h' -printf '%P\n')
for header in $headers; do
  echo "$header"
  program=$(printf '#include "%s"\n' "$header" "$header")
  "$cc" -x c -std=c99 -Wstrict-prototypes "${flags[@]}" - <<<"$program"
  "$cxx" -x c++ -std=c++11 "${flags[@]}" - <<<"$program"
done

operators=$(grep -rhoP '\baclnn\K\w+(?=GetWorkspaceSize\()' "$public")
for operator in $operators; do
  header=$(sed -E 's/([a-z0-9])([A-Z])/\1_\2/g; s/([A-Z])([A-Z][a-z])/\1_\2/g' <<<"$operator")
  for path in "aclnn_${header,,}.h" "aclnnop/aclnn_${header,,}.h"; do
    "$cxx" -x c++ -std=c++11 "${flags[@]}" - \
      <<<"#include \"$path\""$'\n'"auto run = &aclnn$operator; static_assert(OK == 0, \"\");"
  done
done
