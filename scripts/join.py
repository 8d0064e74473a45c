"""Sorts C++ files into groups that can be compiled as one translation unit.

Most of a small file's time goes to the headers, which a group parses, and instruments, once.
Prints a CMake list with the number of each file's group, or "alone".

Usage: join.py FILE...
"""

import functools
import re
import sys
from pathlib import Path

SOURCES = Path(__file__).resolve().parents[1] / "src"
MOST_FILES = 20
PRIVATE_PART = re.compile(r"^namespace \{$.*?^\}  // namespace$", re.M | re.S)
# At namespace scope, which clang-format leaves unindented.
DECLARED_NAME = re.compile(
    r"^(?:(?:struct|class|enum class|enum|using) (\w+)|(?:[\w:<>,*&]+ )+(\w+)(?:[(\[{]| =))", re.M
)
# One declaration may have several constants.
CONSTANTS = re.compile(r"^(?:constexpr|enum(?! class)) [^;]*;", re.M)
# These would reach the files that follow. All the files of src/api use the namespace opsnn.
FAR_REACHING = re.compile(r"^(#define|using (?!\w+ =|namespace opsnn;))", re.M)


def declared_names(text: str) -> set[str]:
    names = {found[1] or found[2] for found in DECLARED_NAME.finditer(text)}
    for declaration in CONSTANTS.findall(text):
        ending = r"\b" if declaration.startswith("enum") else " ="
        names.update(re.findall(r"[{,]\s*(k[A-Z]\w*)" + ending, declaration))
    return names - {"namespace", "enum"}


@functools.cache
def private_names(file: Path) -> set[str]:
    return declared_names("\n".join(PRIVATE_PART.findall(file.read_text())))


@functools.cache
def visible_names(file: Path) -> set[str]:
    """Its own, and those of the library's headers that it reaches."""
    text = file.read_text()
    headers = (SOURCES / name for name in re.findall(r'^#include "(.*)"', text, re.M))
    return declared_names(text).union(*(visible_names(each) for each in headers if each.exists()))


def clash(one: Path, other: Path) -> bool:
    """Whether a private name of either could hide or overload one that the other uses."""
    return bool(
        private_names(one) & visible_names(other) or private_names(other) & visible_names(one)
    )


def kinship(file: Path) -> str:
    """Equal for files that share most of their headers."""
    found = re.search(r"/src/(api|backend/cpu/isa|backend/cpu|backend/sim)/", str(file))
    return found[1] if found else str(file.name.endswith("Formulas.cc"))


def groups(files: list[Path]) -> list[list[Path]]:
    found: list[list[Path]] = []
    for file in files:
        for group in found:
            if (
                len(group) < MOST_FILES
                and kinship(group[0]) == kinship(file)
                and not any(clash(file, other) for other in group)
            ):
                group.append(file)
                break
        else:
            found.append([file])
    return found


def main() -> None:
    files = [Path(name) for name in sys.argv[1:]]
    joined = groups([file for file in files if not FAR_REACHING.search(file.read_text())])
    numbers = {file: str(k) for k, group in enumerate(joined) if len(group) > 1 for file in group}
    print(";".join(numbers.get(file, "alone") for file in files), end="")


if __name__ == "__main__":
    main()
