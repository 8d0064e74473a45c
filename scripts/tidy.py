"""Runs clang-tidy on the C and C++ files named, several to a translation unit.

Its time goes to the system headers, which files that are joined share. Private names that clash are
numbered. Each file is checked once, so a kernel for one instruction set.
Without ALL_CHECKS=1 in the environment, a few slow checks that seldom find anything are left out.

Usage: tidy.py BUILD_DIR... -- FILE...
"""

import bisect
import concurrent.futures
import functools
import itertools
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from join import FAR_REACHING, private_names

REPOSITORY = Path(__file__).resolve().parent.parent
MOST_FILES = 40
# Each visits every statement of the system headers. Together they take half of the time.
SLOW_CHECKS = (
    "bugprone-assert-side-effect",
    "bugprone-infinite-loop",
    "bugprone-multiple-statement-macro",
    "bugprone-sizeof-expression",
    "bugprone-suspicious-semicolon",
    "bugprone-suspicious-string-compare",
    "bugprone-unused-raii",
    "bugprone-unused-return-value",
    "misc-unused-using-decls",
)

Flags = tuple[str, ...]
Unit = tuple[Flags, list[Path]]


def flags_by_file(builds: list[str]) -> dict[Path, Flags]:
    """Of each file's first command, what bears on parsing."""
    found: dict[Path, Flags] = {}
    joined: dict[Path, Flags] = {}
    for build in builds:
        for entry in json.loads(Path(build, "compile_commands.json").read_text()):
            kept = tuple(
                w
                for w in shlex.split(entry["command"].replace("-isystem ", "-isystem"))
                if re.match("-(D|I|isystem|std=|m|fopenmp)", w)
            )
            file = Path(entry["file"]).resolve()
            if file.parent.name == "Unity":
                for member in re.findall(r'#include "(.*)"', file.read_text()):
                    joined.setdefault(Path(member).resolve(), kept)
            else:
                found.setdefault(file, kept)
    return joined | found


def units(files: list[Path], flags: dict[Path, Flags]) -> list[Unit]:
    """Each unit has the flags of all its files."""
    found: list[Unit] = []
    for file in files:
        # A file of no build, such as a test's plug-in, gets the flags of its nearest neighbour.
        alike = (other for other in flags if other.suffix == file.suffix)
        model = (
            file if file in flags else max(alike, key=lambda o: len(os.path.commonpath([o, file])))
        )
        own = (*flags[model], f"-iquote{file.parent}")
        for i, (shared, members) in enumerate(found):
            if len(members) < MOST_FILES and kinship(members[0]) == kinship(file):
                found[i] = (tuple(dict.fromkeys((*shared, *own))), [*members, file])
                break
        else:
            found.append((own, [file]))
    for _, members in found:
        members.sort(key=lambda file: bool(FAR_REACHING.search(file.read_text())))
    return found


def renamed(file: Path, earlier: list[Path]) -> str:
    text = file.read_text()
    for name in private_names(file) & set().union(*map(private_names, earlier)):
        text = re.sub(rf"(?<![.>:/])\b{name}\b", f"{name}{len(earlier)}", text)
    return text


@functools.cache
def kinship(file: Path) -> object:
    """Equal for files that may be joined."""
    # These two take the place of names that the library has elsewhere.
    if file.name in ("staging.cc", "without_cuda.cc"):
        return file
    if file.suffix == ".c" or re.search(r"^(int main\(|OPSNN_PLUGIN\b)", file.read_text(), re.M):
        return file
    folders = file.parent.relative_to(REPOSITORY).parts
    if folders[:2] == ("src", "backend"):
        return folders[:4] if "isa" in folders else folders[:3]
    # These have using-directives or common names, which would reach the files after them.
    apart = (("src", "api"), ("src", "registry"), ("tests", "graph"))
    return folders[:2] if folders[:2] in apart else folders[:1]


def run(unit: Unit) -> tuple[bool, str]:
    """Whether it passed, and the findings at their places in the original files."""
    flags, files = unit
    texts = [renamed(file, files[:k]) for k, file in enumerate(files)]
    starts = list(itertools.accumulate((text.count("\n") for text in texts), initial=0))

    def original(place: re.Match[str]) -> str:
        index = bisect.bisect_left(starts, int(place[1])) - 1
        return f"{files[index]}:{int(place[1]) - starts[index]}"

    with tempfile.NamedTemporaryFile("w", suffix=files[0].suffix) as joined:
        joined.write("".join(texts))
        joined.flush()
        command = ["clang-tidy", "--quiet", f"--config-file={REPOSITORY / '.clang-tidy'}"]
        if not os.environ.get("ALL_CHECKS"):
            command.append("--checks=-" + ",-".join(SLOW_CHECKS))
        command += [joined.name, "--", *flags, "-w", "-fno-caret-diagnostics", "-ferror-limit=0"]
        done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    return done.returncode == 0, re.sub(rf"{re.escape(joined.name)}:(\d+)", original, done.stdout)


def check(unit: Unit) -> list[str]:
    """The findings. Files that do not compile beside the others are checked again without them."""
    flags, files = unit
    passed, output = run(unit)
    # Each with its notes.
    findings = re.split(r"^(?=\S+:\d+:\d+: (?:error|warning))", output, flags=re.M)
    errors = [finding for finding in findings if "[clang-diagnostic-error]" in finding]
    if len(files) == 1 or not errors:
        return [] if passed else [output]

    def first_named(finding: str) -> Path | None:
        places = map(Path, re.findall(r"^(\S+):\d+:\d+: ", finding, re.M))
        return next((place for place in places if place in files), None)

    blamed = set(map(first_named, errors))
    if None in blamed or len(blamed) == len(files):
        middle = len(files) // 2
        return check((flags, files[:middle])) + check((flags, files[middle:]))
    sound = [finding for finding in findings[1:] if first_named(finding) not in blamed]
    return sound + check((flags, [file for file in files if file in blamed]))


def main() -> int:
    split = sys.argv.index("--")
    files = sorted(Path(name).resolve() for name in sys.argv[split + 1 :])
    work = units(files, flags_by_file(sys.argv[1:split]))
    work.sort(key=lambda unit: -len(unit[1]))
    failed = False
    with concurrent.futures.ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for findings in itertools.chain.from_iterable(pool.map(check, work)):
            print(findings, end="", flush=True)
            failed = True
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
