#!/usr/bin/env bash
# The library exports exactly the functions that the public headers declare.
# Usage: exports.sh CC NM PUBLIC_DIR LIBRARY
set -euo pipefail
cc=$1 nm=$2 public=$3 library=$4

declared=$(find "$public" -name '*.h' -printf '#include "%P"\n' | "$cc" -x c -E -P -I "$public" - |
  grep -oP '\b(acl|Acl|opsnn)\w+(?=\()' | sort -u)
# Symbols of type A name versions.
exported=$("$nm" -D --defined-only "$library" | awk '$2 != "A" { sub(/@.*/, "", $3); print $3 }' |
  sort -u)
diff -U0 --label declared --label exported <(echo "$declared") <(echo "$exported")
