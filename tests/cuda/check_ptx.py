"""Reads what nvcc made of the kernels: vector accesses, no spills, no stray double arithmetic.

Usage: check_ptx.py FOLDER, which is the `cuda` folder of a build with OPSNN_CUDA.
"""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

# With 256 threads a block, these keep two blocks on a multiprocessor, or three for a Step operator.
MOST_REGISTERS, MOST_FOR_A_STEP = 128, 80
FILLS = {"InplaceZero", "InplaceFillScalar"}
# CUDA's sinf and cosf, which get only arguments above 2^15, use this table, a stack and a double.
SINE_TABLE = "__cudart_i2opi_f"
LEAST_DENSE_KERNELS = 90

ENTRY = re.compile(r"^(?:\.visible )?\.entry (\w+)\(.*?^}", re.M | re.S)
USAGE = re.compile(
    r"entry function '(\w+)' for '(sm_\d+)'.*?(\d+) bytes stack frame.*?Used (\d+) registers", re.S
)


def describe(symbol: str) -> tuple[str, str]:
    """The kind of kernel and what it computes, from its mangled name."""
    if found := re.search(r"(Dense|Prepare)BodyINS_3ops(?:11elementwise|8movement)?(\d+)", symbol):
        return found[1].lower(), symbol[found.end() :][: int(found[2])]
    if found := re.search(r"StridedBodyI([fdl])", symbol):
        lane = {"f": "float32", "d": "float64", "l": "int64"}[found[1]]
        return f"strided {lane}", "elementwise" if "elementwise" in symbol else "optimizers"
    if found := re.search(r"Norm(Partials|Totals)", symbol):
        return "norm", found[1]
    if "AdvanceBody" in symbol:
        return "advance", "counters"
    raise SystemExit(f"{symbol} is of no known kind")


def faults_in_code(kind: str, name: str, code: str) -> Iterator[str]:
    loads_vectors = (kind == "dense" and name not in FILLS) or name == "Partials"
    if loads_vectors and not re.search(r"\bld\.global\.v4\.[ubf]32", code):
        yield "has no 16-byte load"
    if kind == "dense" and not re.search(r"\bst\.global\.v4\.[ubf]32", code):
        yield "has no 16-byte store"
    if SINE_TABLE in code:
        return
    if kind == "dense" and ".f64" in code:
        yield "uses doubles"
    if kind == "strided float32" and re.search(r"\.f64\s+%", code):
        yield "uses doubles"
    if ".local" in code:
        yield "keeps an array in local memory"
    if re.search(r"\b(div|sqrt)\.(approx|full)", code) and name.endswith("Step"):
        yield "does not round a quotient or a root correctly"


def main(folder: Path) -> int:
    faults, dense = [], set()
    for path in sorted(folder.glob("*/*.ptx")):
        for entry in ENTRY.finditer(path.read_text()):
            kind, name = describe(entry[1])
            faults += [f"{kind} {name} {fault}" for fault in faults_in_code(kind, name, entry[0])]
            dense |= {name} if kind == "dense" else set()

    registers: defaultdict[tuple[str, str], dict[str, int]] = defaultdict(dict)
    for path in sorted(folder.glob("*/ptxas.log")):
        log = path.read_text()
        if re.search(r"\b[1-9]\d* bytes spill", log):
            faults.append(f"{path} reports spilled registers")
        for symbol, gpu, _, count in USAGE.findall(log):
            kind, name = describe(symbol)
            registers[gpu, kind][name] = int(count)
            is_step = kind == "dense" and name.endswith("Step")
            if int(count) > (MOST_FOR_A_STEP if is_step else MOST_REGISTERS):
                faults.append(f"{kind} {name} takes {count} registers on {gpu}")

    reported = [counts.keys() for (_, kind), counts in registers.items() if kind == "dense"]
    if len(dense) < LEAST_DENSE_KERNELS or not reported or any(dense != each for each in reported):
        faults.append(f"{folder} lacks the PTX or the report of some kernels")
    for (gpu, kind), counts in sorted(registers.items()):
        greediest = max(counts, key=counts.__getitem__)
        span = f"{min(counts.values())} to {counts[greediest]} ({greediest})"
        print(f"{gpu} {kind}: {len(counts)} kernels, registers from {span}")
    print(*faults, sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
