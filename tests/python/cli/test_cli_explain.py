import html.parser
import json
from pathlib import Path

import pytest
from support import REPOSITORY, python

from opsnn import _definitions, _native
from opsnn.cli import _machine, _page

SAMPLES = REPOSITORY / "examples" / "sim"
ADAM, RMSPROP = "AdamApplyOneWithDecay", "ApplyCenteredRMSProp"


@pytest.fixture
def explain(command):
    def report(operator, shape, *words, device="sim"):
        return command.json("explain", operator, "--shape", shape, "--device", device, *words)

    return report


@pytest.mark.parametrize(
    ("shape", "dtype", "cores", "big_cores", "shares", "tile", "tiles", "tails"),
    [
        ("1,2,8,16", "float32", 32, 0, (16, 8), 3504, 1, (16, 8)),
        ("64,8", "float32", 48, 16, (16, 8), 3504, 1, (16, 8)),
        ("1000,1000", "float32", 48, 8, (20840, 20832), 3504, 6, (3320, 3312)),
        ("1000,1000", "float16", 48, 4, (20848, 20832), 5456, 4, (4480, 4464)),
        ("1000,1000", "bfloat16", 48, 4, (20848, 20832), 4464, 5, (2992, 2976)),
    ],
)
def test_big_and_small_cores(explain, shape, dtype, cores, big_cores, shares, tile, tiles, tails):
    report = explain(ADAM, shape, "--dtype", dtype)
    plan = report["plan"]
    assert (plan["tailBlockNum"], plan["tileDataNum"]) == (big_cores, tile)
    assert (plan["smallCoreDataNum"], plan["smallCoreTailDataNum"]) == (shares[1], tails[1])
    big, small = ((share, tiles, tail) for share, tail in zip(shares, tails, strict=True))
    rows = [(core["end"] - core["start"], core["tiles"], core["tail"]) for core in report["cores"]]
    assert rows == [big] * big_cores + [small] * (cores - big_cores)


@pytest.mark.parametrize(
    ("length", "dtype", "key", "block_factor", "cores", "last_share", "tiles", "tail"),
    [
        (16, "float32", 1, 8, 2, 8, 1, 8),
        (1000, "float32", 1, 24, 42, 16, 1, 24),
        (1000000, "float32", 1, 20840, 48, 20520, 11, 360),
        (1000000, "float16", 2, 20848, 48, 20144, 11, 368),
    ],
)
def test_block_factor(explain, length, dtype, key, block_factor, cores, last_share, tiles, tail):
    report = explain(RMSPROP, length, "--dtype", dtype)
    plan = {"totalElements": length, "blockFactor": block_factor, "ubFactor": 2048}
    assert (report["plan"], report["launch"]["tilingKey"]) == (plan, key)
    first, *_, last = report["cores"]
    assert (len(report["cores"]), last["end"] - last["start"]) == (cores, last_share)
    assert (first["tiles"], first["tail"]) == (tiles, tail)


@pytest.mark.parametrize(
    ("words", "tile"),
    [(["ApplyAdadelta"], 7016), (["FusedAdam", "amsgrad=true", "gradScale=4"], 4912)],
)
def test_the_general_rule(words, tile):
    asked = ["explain", *words, "--shape", "1000000", "--device", "sim:headroom_bytes=0", "--json"]
    report = json.loads(python("-m", "opsnn", *asked, OPSNN_DISABLE="double_buffer").stdout)
    assert report["plan"]["tileSize"] == tile
    assert [core["end"] - core["start"] for core in report["cores"]] == [20834] * 47 + [20802]


@pytest.mark.parametrize(
    "operator", [op.name for op in _definitions.all_operators() if op.is_update]
)
def test_every_update_needs_only_a_shape(command, operator):
    text = command.text("explain", operator, "--shape", "1000x1000")
    assert "never been calibrated" in text and "Error" not in text


def test_lists_are_one_sequence(explain):
    report = explain("FusedAdam", "30,10", "--shape", "[]", "--shape", "(99,)")
    assert report["shapes"] == [[30, 10], [], [99]]
    assert report["elements"] == report["cores"][-1]["end"] == 400


def test_the_profile_decides_what_bounds_a_call(explain):
    fast, slow = (explain(ADAM, 4096, device=f"sim:vector_bytes_per_cycle={n}") for n in (256, 4))
    assert fast["bytes"] == 4096 * 14 * 4
    assert fast["arithmetic_intensity"] == fast["flops"] / fast["bytes"]
    assert (fast["bound"], slow["bound"]) == ("memory", "compute")


def test_cpu_uses_the_measured_limits(command, explain, monkeypatch):
    monkeypatch.setattr(_machine, "memory_bandwidth", lambda threads: 5e10)
    monkeypatch.setattr(_native, "compute_limit", lambda threads: 2e11)
    report = explain("FusedAdam", "1000,1000", "--html", "page.html", device="cpu")
    assert (report["kernel"], report["bytes"]) == ("stream_dense", 28_000_000)
    assert (report["roofline"]["ridge"], report["bound"]) == (4, "memory")
    assert "Thread split" in Path("page.html").read_text()
    text = command.text("explain", "FusedAdam", "--shape", "9", "--device", "cpu")
    assert "50 GB/s and 200 GFLOP/s, measured" in text


def test_a_profile_file_is_the_device_that_env_exports(command, explain):
    report = explain(RMSPROP, 100000, "--profile", SAMPLES / "profile.json")
    assert (len(report["cores"]), report["profile"]["ub_bytes"]) == (8, 65536)
    exports = command.text("env", "--profile", SAMPLES / "profile.json").splitlines()
    assert exports[-1] == "export OPSNN_DEVICE=sim:cores=8,ub_bytes=65536,block_bytes=32"


class Page(html.parser.HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attrs}

    def handle_data(self, data):
        self.text += data


def test_the_page_never_replaces_an_input(command):
    Path("profile.json").write_text('{"cores": 2}')
    words = ("--shape", "9", "--profile", "profile.json", "--html", "profile.json")
    assert "is an input" in command.error("explain", ADAM, *words)
    assert Path("profile.json").read_text() == '{"cores": 2}'


def test_the_page_stands_alone(explain):
    explain(ADAM, "1000,1000", "--html", "page.html")
    page = Page(Path("page.html").read_text())
    assert page.tags.count("svg") == 4
    assert not {"src", "href"} & page.attributes and "url(" not in page.text
    for words in ("Core split", "Single buffered", "Double buffered", "Roofline", "calibrated"):
        assert words in page.text


def test_a_plugins_words_stay_text_on_the_page(explain):
    report = explain(ADAM, 100)
    words = '"><script>&amp;'
    report["operator"] = report["buffers"][0]["name"] = words
    report["plan"][words] = 1
    report["notes"].append(words)
    page = Page(_page.render(report, {}))
    assert "script" not in page.tags and page.text.count(words) == 6


@pytest.mark.parametrize(
    ("shape", "device"),
    [("0", "sim"), ("[]", "sim"), ("100000", "sim:cores=1000"), ("99999,99999,99", "sim")],
)
def test_extreme_calls_are_shown(command, shape, device):
    words = ("--shape", shape, "--device", device, "--html", "page.html")
    assert "blockDim" in command.text("explain", ADAM, *words)
    assert "blockDim" in Path("page.html").read_text()


def test_a_faulty_plan_is_shown_with_its_finding(command):
    Path("plan.json").write_text('{"totalElements": 99999, "blockFactor": 2088, "ubFactor": 9000}')
    words = ("--plan", "plan.json", "--html", "page.html")
    assert "ub_overflow" in command.text("explain", RMSPROP, *words)
    assert "ub_overflow" in Path("page.html").read_text()


def test_a_composite_is_drawn_before_and_after_the_passes(command, tmp_path):
    words = "explain", "LogSumExp", "--shape", "64,5000", "dims=1"
    graph = command.json(*words)["graph"]
    before = ["Amax", "Clamp", "Sub", "Exp", "ReduceSum", "Log", "Add", "InplaceCopy"]
    assert [node["operator"] for node in graph["before"]] == before
    assert ["Sub", "Exp"] in [node["program"] for node in graph["after"]]
    assert graph["arena_bytes"] < 5000 * 4
    shown = command.text(*words, "--html", tmp_path / "plan.html")
    assert "= ReduceSum[Sub > Exp](x, t" in shown
    assert "ReduceSum[Sub &gt; Exp]" in (tmp_path / "plan.html").read_text()


def test_a_product_shows_its_boxes_its_memories_and_the_matrix_unit(command):
    saved = command.json("explain", "Matmul", "a=256,512", "b=512,192", "--device", "sim:cores=4")
    saved["plan"] |= {"coresM": 2, "coresN": 2, "coresK": 1, "tileM": 64, "tileN": 96, "tileK": 64}
    saved["plan"] |= {"leftBuffers": 2, "rightBuffers": 2, "sumBuffers": 2}
    Path("plan.json").write_text(json.dumps(saved))
    text = command.text("explain", "Matmul", "--plan", "plan.json", "--html", "page.html")
    page = Page(Path("page.html").read_text()).text
    for shown in (text, page):
        assert "[128, 256) x [0, 96)" in shown and "Matrix" in shown and "roofline" in shown
        assert "operand" in shown and "accumulator" in shown and "is busy for" in shown
    assert " 12288 " in text  # A core's elements, and not the distance from its first to its last.
    assert "Each core's box" in page

    saved["plan"] |= {"coresK": 2, "atomicMerge": 1}
    saved["profile"]["cores"] = saved["launch"]["blockDim"] = 8
    Path("plan.json").write_text(json.dumps(saved))
    command.text("explain", "Matmul", "--plan", "plan.json", "--html", "page.html")
    assert "4, 5: [128, 256) x [0, 96)" in Page(Path("page.html").read_text()).text


def test_a_call_that_falls_back_says_so(command, monkeypatch):
    monkeypatch.setattr(_machine, "memory_bandwidth", lambda threads: 5e10)
    monkeypatch.setattr(_native, "compute_limit", lambda threads: 2e11)
    words = ("Convolution", "x=1,1,2,2", "w=1,1,1,1", "transposed=true", "stride=100")
    text = command.text("explain", *words, "--device", "sim", "--html", "page.html")
    for shown in (text, Page(Path("page.html").read_text()).text):
        assert "cpu in place of sim" in shown and "Convolution is not simulated" in shown
        assert "10000 phases" in shown and "odelled" not in shown
    assert "10000 phases" in command.error("tune", *words)
