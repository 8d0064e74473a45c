#!/usr/bin/env bash
# The library exports exactly what exports.txt lists, which the generator holds to the headers.
# Usage: exports.sh NM LIBRARY
set -euo pipefail
export LC_ALL=C

# Symbols of type A name versions.
"$1" -D --defined-only "$2" | awk '$2 != "A" { print $3 }' | sort -u |
  diff -U0 --label exports.txt --label exported <(grep -v '^#' "$(dirname "$0")/exports.txt") -
