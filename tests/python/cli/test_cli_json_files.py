"""Plans and profiles in files."""

import json
from pathlib import Path

import pytest

SAMPLES = Path(__file__).parents[3] / "examples" / "sim"
RMSPROP = "ApplyCenteredRMSProp"
PLAN = {"totalElements": 1000, "blockFactor": 24, "ubFactor": 16}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_from_windows(command, encoding):
    for name in ("plan.json", "profile.json"):
        Path(name).write_text((SAMPLES / name).read_text(), encoding, newline="\r\n")
    report = command.json("explain", RMSPROP, "--plan", "plan.json", "--profile", "profile.json")
    assert (report["plan"]["ubFactor"], report["launch"]["bufferNum"]) == (1024, 2)
    assert report["profile"]["cores"] == 8


def test_a_whole_report_carries_its_call_and_device(command):
    words = ("--shape", "30,7", "--shape", "9", "--dtype", "bf16", "--device", "sim:cores=3")
    report = command.json("explain", "FusedAdam", "amsgrad=true", "lr=0.25", *words)
    Path("report.json").write_text(json.dumps(report))
    assert command.json("explain", "FusedAdam", "--plan", "report.json") == report
    assert command.json("check", "FusedAdam", "--plan", "report.json")["passed"]
    assert "operator: expected ApplyAdadelta" in command.error(
        "check", "ApplyAdadelta", "--plan", "report.json"
    )


def changed(**fields):
    return json.dumps({k: v for k, v in (PLAN | fields).items() if v is not ...}).encode()


BAD_PLANS = {
    "missing ubFactor": changed(ubFactor=...),
    '"ubFacter"; did you mean ubFactor?': changed(ubFacter=8),
    "ubFactor: expected an integer, given 1.5": changed(ubFactor=1.5),
    'ubFactor: expected an integer, given "16"': changed(ubFactor="16"),
    "ubFactor: expected an integer, given true": changed(ubFactor=True),
    "ubFactor: expected an integer, given null": changed(ubFactor=None),
    "ubFactor: expected an integer, given NaN": changed(ubFactor=float("nan")),
    "ubFactor: expected at least 0, given -1": changed(ubFactor=-1),
    "ubFactor: expected a whole number from 1": changed(ubFactor=0),
    "blockFactor: expected a whole number": changed(blockFactor=2**60),
    "blockFactor: is too large": changed(blockFactor=2**64),
    "totalElements: is too large": b'{"totalElements": ' + b"9" * 9999 + b"}",
    "launch: expected a JSON object": changed(launch=[1]),
    "blockDim: expected a whole number from 1": changed(launch={"blockDim": 0}),
    "shapes: expected a list": b'{"plan": {}, "shapes": 3}',
    "does not say what shape": b"{}",
    '"ubFactor": is given twice': b'{"ubFactor": 1, "ubFactor": 2}',
    "expected a JSON object, given a list": b"[]",
    "line 1, column 1": b"",
    "is not text": b"\x93NUMPY",
    "nested too deeply": b"[" * 100000,
    "at most 16 MiB": b" " * (17 << 20),
}


@pytest.mark.parametrize("message", BAD_PLANS)
def test_bad_plans(command, message):
    Path("plan.json").write_bytes(BAD_PLANS[message])
    line = command.error("check", RMSPROP, "--plan", "plan.json")
    assert message in line and "plan.json" in line and len(line) < 200


def test_cpu_kernels_take_no_plan(command):
    words = ("--plan", SAMPLES / "plan.json", "--device", "cpu")
    assert "needs a simulated kernel" in command.error("check", RMSPROP, *words)


@pytest.mark.parametrize(
    ("profile", "field"),
    [
        ({"cores": 0}, "cores"),
        ({"ub_bytes": 0}, "ub_bytes"),
        ({"cores": 10**12}, "cores"),
        ({"cores": "8,ub_bytes=9"}, "cores"),
        ({"block_bytes": 48}, "block_bytes"),
        ({"coars": 8}, "coars"),
        ({"cores=8,ub_bytes": 65536}, "cores=8,ub_bytes"),
    ],
)
def test_bad_profiles(command, profile, field):
    Path("profile.json").write_text(json.dumps(profile))
    for words in (["env"], ["check", RMSPROP]):
        line = command.error(*words, "--profile", "profile.json")
        assert line.startswith("opsnn: profile.json: ") and field in line
