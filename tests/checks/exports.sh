#!/usr/bin/env bash
# The library exports exactly the functions that the public headers declare, and that exports.txt
# lists with their symbol versions.
# Usage: exports.sh CC NM PUBLIC_DIR LIBRARY, or exports.sh --add LIBRARY
set -euo pipefail
export LC_ALL=C
list=$(dirname "$0")/exports.txt

# Symbols of type A name versions.
symbols() { "$1" -D --defined-only "$2" | awk '$2 != "A" { print $3 }' | sort -u; }

# This never removes a line: a break takes an edit by hand.
if [[ $1 == --add ]]; then
  symbols nm "$2" | sort -u -o "$list" - "$list"
  exit
fi
cc=$1 nm=$2 public=$3 library=$4

exported=$(symbols "$nm" "$library")
gone=$(sort "$list" | comm -23 - <(echo "$exported"))
new=$(sort "$list" | comm -13 - <(echo "$exported"))
[[ -z $gone ]] || printf 'No longer exported, which breaks programs that are linked already:\n%s\n' "$gone"
[[ -z $new ]] || printf 'Newly exported:\n%s\nIf that is meant: bash %q --add %q\n' "$new" "$0" "$library"

declared=$(find "$public" -name '*.h' -printf '#include "%P"\n' | "$cc" -x c -E -P -I "$public" - |
  grep -oP '\b(acl|Acl|opsnn)\w+(?=\()' | sort -u)
diff -U0 --label declared --label exported <(echo "$declared") <(cut -d@ -f1 <<<"$exported" | sort -u)
[[ -z $gone$new ]]
