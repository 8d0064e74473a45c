#!/usr/bin/env bash
# Every public header compiles alone, and twice over, as C99 and as C++11. Each forwarding header
# declares its operators.
# Usage: headers.sh CC CXX PUBLIC_DIR FORWARDING_DIR
set -euo pipefail
cc=$1 cxx=$2 public=$3 forwarding=$4
flags=(-Wall -Wextra -pedantic -Werror -fsyntax-only -I "$public" -I "$forwarding")

for header in $(find "$public" -name '*.h' -printf '%P\n'); do
  echo "$header"
  program=$(printf '#include "%s"\n' "$header" "$header")
  "$cc" -x c -std=c99 -Wstrict-prototypes "${flags[@]}" - <<<"$program"
  "$cxx" -x c++ -std=c++11 "${flags[@]}" - <<<"$program"
done

# One line for each "Header:" comment: the header, and the operators declared below it.
promised() {
  grep --exclude='*_helpers.h' -rhoP 'Header: \K(level2/)?aclnn_\w+\.h|\baclnn\w+(?=GetWorkspaceSize\()' "$public" |
    awk '/\.h$/ { printf "%s%s", (NR > 1 ? "\n" : ""), $0; next } { printf " %s", $0 } END { print "" }'
}

# Forwarding headers with the same text are compiled once.
declare -A uses
while read -r header operators; do
  cmp "$forwarding/$header" "$forwarding/aclnnop/$header"
  uses[$(<"$forwarding/$header")]+=$(for operator in $operators; do echo "(void)&$operator;"; done)
done < <(promised)
((${#uses[@]} > 0))
for text in "${!uses[@]}"; do
  "$cxx" -x c++ -std=c++11 "${flags[@]}" - <<<"$text"$'\n'"int main() { ${uses[$text]} return OK; }"
done
