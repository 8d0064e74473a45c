"""The device that --device and --profile choose."""

import argparse
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from opsnn import _planning
from opsnn.cli import _json_files
from opsnn.cli._errors import CommandError, UsageError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--device",
        help="sim, cpu or sim:KEY=VALUE,... (default: OPSNN_DEVICE, or else sim if it can)",
    )
    parser.add_argument("--profile", metavar="FILE.json", type=Path, help="the hardware to model")


def name_of(profile: Mapping[str, int]) -> str:
    values = ",".join(f"{key}={value}" for key, value in profile.items())
    return f"sim:{values}" if values else "sim"


def name_for(profile: Mapping[str, Any], path: Path) -> str:
    """The name of the sim device with this profile, which the library has accepted."""
    for key in profile:
        if not (key.isascii() and key.isidentifier() and len(key) < 40):
            raise CommandError(f"{path}: no field is named {_json_files.brief(key)}")
    name = name_of({key: _json_files.as_count(v, f"{path}: {key}") for key, v in profile.items()})
    try:
        with _planning.on_device(name):
            return name
    except ValueError as error:
        reason = re.sub("^(opsnnCreateContext: )?(device: )?(profile: )?", "", str(error))
        raise CommandError(f"{path}: {reason}") from error


def read_profile(path: Path) -> str:
    """The file holds a profile, or a whole report of `opsnn explain`."""
    members = _json_files.read_object(path)
    return name_for(
        _json_files.as_object(members.get("profile", members), f"{path}: profile"), path
    )


def choose(arguments: argparse.Namespace, saved: str | None, default: str) -> str:
    """`saved` is the device that a plan was made for."""
    if arguments.profile is not None:
        if arguments.device not in (None, "sim"):
            raise UsageError(
                f"--profile describes the sim device, and --device is {arguments.device}"
            )
        return read_profile(arguments.profile)
    if saved and arguments.device in (None, "sim"):
        return saved
    if arguments.device is None:
        return os.environ.get("OPSNN_DEVICE") or default
    try:
        with _planning.on_device(arguments.device):
            return str(arguments.device)
    except ValueError as error:
        raise UsageError(f"--{str(error).removeprefix('opsnnCreateContext: ')}") from error
