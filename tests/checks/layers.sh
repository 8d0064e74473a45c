#!/usr/bin/env bash
# Includes point one way, Highway appears only in the CPU back end, and Gloo in its module.
# Usage: layers.sh SRC_DIR
set -euo pipefail
cd "$1"

# A layer may include itself and those with a lower number.
declare -A level=([core]=0 [math]=1 [tiling]=1 [engine]=2 [graph]=3 [ops]=4 [backend]=5
                  [registry]=6 [compile]=7 [api]=8 [hccl]=9)

includes=$(grep -rHoP --include='*.h' --include='*.cc' --include='*.cu' '^\s*#\s*include\s*["<]\K[^">]+' -- *)
status=0
while IFS=: read -r file included; do
  from=${file%%/*} to=${included%%/*}
  if [[ ! -v level[$from] ]]; then
    fault="$from is not a known layer"
  elif [[ $included == *../* ]]; then
    fault="a relative path hides the layer"
  elif [[ $to == hwy && $file != backend/cpu/* ]]; then
    fault="Highway belongs in backend/cpu"
  elif [[ $to == gloo && $file != hccl/gloo/* ]]; then
    fault="Gloo belongs in hccl/gloo"
  elif [[ $from == hccl && -v level[$to] && ! $to =~ ^(core|math|hccl)$ ]]; then
    fault="hccl is a library of its own, and reaches this one through the C API"
  elif [[ -v level[$to] && $to != "$from" ]] && ((${level[$to]} >= ${level[$from]})); then
    fault="$from may not depend on $to"
  else
    continue
  fi
  echo "$file includes $included: $fault"
  status=1
done <<<"$includes"
exit $status
