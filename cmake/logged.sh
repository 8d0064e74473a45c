#!/bin/sh
# Runs a command, keeps what it prints in a file, and shows all of that but ptxas's statistics.
# Usage: logged.sh FILE COMMAND...
log=$1
shift
"$@" >"$log" 2>&1
status=$?
grep -v '^ptxas info\|bytes stack frame' "$log"
exit $status
