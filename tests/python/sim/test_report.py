"""The page that OPSNN_REPORT names: when it is written, what it holds, and how it looks."""

import json
import re
import signal

import pytest
import torch
from browser import PROGRAM, Browser
from sim_support import explain
from support import REPOSITORY, python, run

from opsnn import _paths

LEDGER = re.compile(r'(?<=<script type="application/json" id="ledger">).*?(?=</script>)')
FEW_CORES = "sim:cores=4"  # Their tiles of a product are large, and so compute binds it.
MARKUP = '</script><!--<img src=x onerror="document.title=1">&amp;%ledger%'

# Its figures are worked out in the tests below.
MODEL = """
import torch
from opsnn import _definitions, _native, ops

def block(x, w):
    y = torch.relu(x @ w) + x
    return y, torch.fft.fft(y[0]).real

x, w = torch.randn(512, 512), torch.randn(512, 512) / 16
compiled = torch.compile(block, backend="opsnn")
for _ in range(3):
    y, _ = compiled(x, w)
torch.testing.assert_close(y.double(), block(x.double(), w.double())[0], rtol=0, atol=1e-4)

ops.Neg(x[:, ::2])
ops.Inverse(w + 4 * torch.eye(512))
try:
    _native.run_with_plan(_definitions.find("Abs"), {"x": x, "out": y}, {"blockDim": 49})
except ValueError:
    raise KeyboardInterrupt
"""


def ledger_of(page):
    return json.loads(LEDGER.search(page.read_text())[0])


def calls_in(page):
    return sum(entry["calls"] for entry in ledger_of(page)["entries"])


def built(source, folder):
    root, program = _paths.root(), folder / source.stem
    flags = [f"-I{root}/include", f"-L{root}/lib", f"-Wl,-rpath,{root}/lib", "-lopsnn", "-lm"]
    run("cc", source, *flags, "-pthread", "-o", program)
    return program


@pytest.fixture(scope="module")
def client_program(tmp_path_factory):
    return built(REPOSITORY / "tests/python/sim/report_client.c", tmp_path_factory.mktemp("client"))


@pytest.fixture
def client(client_program, tmp_path):
    def start(*actions, report="r.html", device="sim", status=0):
        variables = {"OPSNN_DEVICE": device, "OPSNN_REPORT": report}
        return run(client_program, *actions, cwd=tmp_path, status=status, **variables)

    return start


@pytest.fixture(scope="module")
def model_page(tmp_path_factory):
    """Python ends by a signal after a KeyboardInterrupt, which runs no exit handler of C."""
    page = tmp_path_factory.mktemp("model") / "model.html"
    (script := page.with_suffix(".py")).write_text(MODEL)
    python(script, status=-signal.SIGINT, OPSNN_DEVICE=FEW_CORES, OPSNN_REPORT=str(page))
    return page


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    assert PROGRAM, "install chromium-headless-shell, as `scripts/setup.sh browser` does"
    started = Browser(tmp_path_factory.mktemp("browser"))
    yield started
    started.close()


def test_a_c_graph_gets_its_report(tmp_path):
    program = built(REPOSITORY / "examples/graph.c", tmp_path)
    run(program, cwd=tmp_path, OPSNN_DEVICE="sim", OPSNN_REPORT="r.html")
    ledger = ledger_of(tmp_path / "r.html")
    found = [
        (e["operator"], e["details"]["steps"], e["calls"], e["saved_bytes"])
        for e in ledger["entries"]
    ]
    # Each of two runs spares the store and the load of a [4, 16] and of a [4, 8] of float32.
    assert found == [("Matmul", ["Relu"], 2, 2 * 2 * 256), ("Matmul", ["Add"], 2, 2 * 2 * 128)]
    assert ledger["program"] == "graph"


@pytest.mark.parametrize(
    ("actions", "calls"),
    [("call chdir call", 2), ("call write call vanish", 1), ("call finalize vanish", 1)],
)
def test_it_is_written_at_the_end_or_on_demand(client, tmp_path, actions, calls):
    client("call", "call", "call")
    client(*actions.split())
    assert calls_in(tmp_path / "r.html") == calls
    assert [path.name for path in tmp_path.iterdir()] == ["r.html"]


def test_it_counts_the_calls_of_all_threads_and_outlasts_a_busy_one(client, tmp_path):
    client("threads")
    assert calls_in(tmp_path / "r.html") == 4 * 50
    client("call", "busy", "fork", "fork", report="busy.html")
    assert calls_in(tmp_path / "busy.html") >= 1


def test_the_name_may_hold_the_process_id(client, tmp_path):
    process = client("call", "fork", report="r%p.html").stdout.split()[0]
    assert [path.name for path in tmp_path.iterdir()] == [f"r{process}.html"]


@pytest.mark.parametrize("actions", ["call fork vanish", "fork vanish"])
def test_a_forked_child_leaves_it_alone(client, tmp_path, actions):
    assert client(*actions.split()).stderr == ""
    assert not list(tmp_path.iterdir())


def test_a_program_that_simulates_nothing_says_so(client, tmp_path):
    assert "nothing ran on sim" in client("call", device="cpu").stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("path", "cause"),
    [("absent/r.html", "No such file"), (".", "Is a directory"), ("own.html", "holds other data")],
)
def test_a_bad_path_is_refused_at_the_start(client, tmp_path, path, cause):
    (tmp_path / "own.html").write_text("<!doctype html>mine")
    done = client("call", report=path, status=1)
    assert done.stdout == "" and re.match(f"aclInit: OPSNN_REPORT: expected .*{cause}", done.stderr)
    assert (tmp_path / "own.html").read_text() == "<!doctype html>mine"


def test_the_page_stays_small_and_its_totals_exact(client, tmp_path, browser):
    client("many", device="sim:cores=2")
    page = tmp_path / "r.html"
    assert page.stat().st_size < 1_500_000 and calls_in(page) == 101_500
    moved = sum(entry["moved_bytes"] for entry in ledger_of(page)["entries"])
    assert moved == 2 * 4 * 16 * sum(range(1501))
    browser.open(page)
    assert browser.texts(".headline")[1] == "Simulated 1,500 calls 100,000 more ran on the CPU"
    assert "sim:cores=2" in browser.texts("#origin")[0]
    browser.click(".operator > summary")
    assert browser.texts(".call > summary")[0].startswith("Other calls, too many kinds to list 500")


def test_a_compiled_model_is_accounted_for(model_page):
    entries = {entry["operator"]: entry for entry in ledger_of(model_page)["entries"]}
    product, tensor_bytes = entries["Mm"], 512 * 512 * 4
    assert (product["calls"], product["outcome"]) == (3, "compute")
    assert product["details"]["kernel"] == "gemm_tiles"
    assert product["details"]["steps"] == ["Relu", "Add"]
    assert product["saved_bytes"] == 3 * 4 * tensor_bytes  # Two temporaries, stored and loaded.

    alone = explain("Neg", torch.empty(512, 512)[:, ::2], device=FEW_CORES)
    assert entries["Neg"]["microseconds"] == alone["timelines"]["planned"]["microseconds"]
    assert entries["Neg"]["details"]["plan"].items() >= alone["plan"].items()
    assert entries["Neg"]["moved_bytes"] == alone["model"]["bytes_read"] + tensor_bytes // 2
    assert entries["Neg"]["outcome"] == "copies"

    for name in ("aten._fft_r2c", "Inverse"):
        assert (entries[name]["outcome"], entries[name]["microseconds"]) == ("cpu", 0)
    assert (entries["Abs"]["outcome"], entries["Abs"]["microseconds"]) == ("failed", 0)


def test_a_browser_shows_the_summary_and_each_operator(model_page, browser):
    browser.open(model_page)
    entries = ledger_of(model_page)["entries"]
    total = sum(entry["microseconds"] for entry in entries)
    (product,) = (entry for entry in entries if entry["operator"] == "Mm")
    time, calls, saved, findings = browser.texts(".headline")
    assert time.startswith(f"Modelled time {total:.3g} µs")
    assert calls.endswith("4 more ran on the CPU") and "12.6 MB" in saved
    assert "1 call failed" in findings
    assert browser.texts("#program") == ["model.py"]
    assert "no card's" in browser.texts(".caveat")[0]

    (row,) = (text for text in browser.texts(".operator > summary") if text.startswith("Mm"))
    spent, least = product["microseconds"], product["least_microseconds"]
    assert row == f"Mm 3 {spent:.3g} µs {spent / total:.0%} compute {least / spent:.0%} 12.6 MB"
    left, declined = browser.texts("#on-cpu .note")
    assert left == "aten._fft_r2c3 calls left to PyTorch: opsnn lacks this operator"
    assert declined.startswith("Inverse1 call") and "float32 [512, 512]" in declined
    error, *warnings = browser.texts("#findings .note")
    assert error.startswith("Abs1 call out_of_bounds") and "blockDim is 49" in error
    assert any(warning.startswith("Neg1 call scattered_copy") for warning in warnings)

    browser.click(".operator > summary")
    assert any("fused with Relu, Add" in text for text in browser.texts(".call > summary"))
    browser.click(".call > summary")
    facts = browser.texts(".facts dl div")
    assert "Kernel gemm_tiles" in facts
    assert all(f"{name} {value:,}" in facts for name, value in product["details"]["plan"].items())


@pytest.mark.parametrize(("width", "scheme"), [(340, "dark"), (870, "light")])
def test_it_fits_the_screen_and_loads_nothing(model_page, browser, width, scheme):
    browser.open(model_page, width, scheme)
    browser.click(".operator > summary")
    browser.click(".call > summary")
    assert browser.evaluate("document.documentElement.scrollWidth") <= width
    assert bool(browser.texts(".labels")) == (width > 340)  # Else each figure has its own.
    for part, is_light in (("backgroundColor", scheme == "light"), ("color", scheme == "dark")):
        red = re.search(r"\d+", browser.evaluate(f"getComputedStyle(document.body).{part}"))
        assert (int(red[0]) > 128) == is_light
    requests = [each["request"]["url"] for each in browser.events("Network.requestWillBeSent")]
    assert requests == [model_page.as_uri()]
    assert not browser.events("Runtime.exceptionThrown") + browser.events("Log.entryAdded")
    assert not re.search("undefined|NaN|null", browser.texts("body")[0])


def test_names_from_a_program_stay_text(client, tmp_path, browser):
    client(MARKUP)
    browser.open(tmp_path / "r.html")
    assert browser.texts("#on-cpu .note > b, #on-cpu .note > div") == [MARKUP, MARKUP]
    assert browser.evaluate("document.images.length") == 0


def test_a_long_name_is_cut_between_its_characters(client, tmp_path):
    client("a" + "卷积" * 200)
    (entry,) = ledger_of(tmp_path / "r.html")["entries"]
    assert entry["operator"] == "a" + "卷积" * 99 + "卷..."  # 598 bytes, of at most 600.


def test_every_name_in_the_ledger_stays_text(model_page, tmp_path, browser):
    def spoilt(value, key=None):
        if isinstance(value, dict):
            return {k + MARKUP * (key == "plan"): spoilt(each, k) for k, each in value.items()}
        if isinstance(value, list):
            return list(map(spoilt, value))
        is_name = isinstance(value, str) and key not in ("outcome", "severity")
        return value + MARKUP if is_name else value

    text = json.dumps(spoilt(ledger_of(model_page))).replace("<", "\\u003c")
    (tmp_path / "r.html").write_text(LEDGER.sub(lambda _: text, model_page.read_text()))
    browser.open(tmp_path / "r.html", width=340)
    browser.click(".operator > summary")
    browser.click(".call > summary")
    assert f"Kernel gemm_tiles{MARKUP}" in browser.texts(".facts dl div")
    assert browser.evaluate("document.images.length") == 0
    assert browser.evaluate("document.documentElement.scrollWidth") <= 340
