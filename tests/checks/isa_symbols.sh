#!/usr/bin/env bash
# Code built for a wide instruction set cannot run before the processor is checked. Its objects
# have no static initialisers, and every symbol that the linker could merge with another object's
# lies in that set's own namespace.
# Usage: isa_symbols.sh NM OBJDUMP ISA OBJECT...
set -euo pipefail
nm=$1 objdump=$2 isa=$3
shift 3

# Mangled names start with their enclosing namespace, whatever the return type.
own="^_Z(GV)?Z*N[KRO]*(5opsnn3cpu${#isa}${isa}|3hwy[0-9]+N_)"
status=0
for object in "$@"; do
  symbols=$("$nm" --defined-only --extern-only "$object" | awk '{ print $3 }')
  if ! grep -Eq "$own" <<<"$symbols"; then
    echo "$object defines nothing in opsnn::cpu::$isa"
    status=1
  fi
  # DW.ref symbols are pointers used for unwinding, not code.
  if grep -Ev "$own|^DW\.ref\." <<<"$symbols" | c++filt | sed "s|^|$isa code leaks through |" | grep .; then
    status=1
  fi
  sections=$("$objdump" -h "$object")
  if grep -E '\.(init_array|ctors)' <<<"$sections"; then
    echo "$object has a static initialiser"
    status=1
  fi
done
exit $status
