"""What belongs to the server: guesses, kept results, saved runs, addresses and its messages."""

import ast
import re
import shutil
import sys
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

import canviz
from canviz.launch import board
from canviz.ui import background, proxies
from canviz.ui.flags import as_controls
from canviz.views import saved_runs


def test_a_guess_gives_way_and_spoils_nothing(shop_run, shop):
    panels = canviz.open(shop_run).case(3).panels()
    begun, asked, ended = (threading.Event() for _ in range(3))

    def guess(give_way):
        def progress(task, done):
            begun.set()
            assert asked.wait(30)
            give_way(task, done)

        try:
            panels.rank(progress)
        finally:
            ended.set()

    background.later(guess, 0)
    assert begun.wait(30)
    with background.real_request():
        asked.set()
        assert ended.wait(30) and not panels.is_ranked
        assert "…" in panels.heading(ranked=False).text()
        assert panels.heading().text() == shop.case(3).panels().heading().text()


def test_a_kept_check_reads_as_it_did(shop, monkeypatch):
    checks, names = board.Board(shop.launch(), "shop"), ["history", "cache"]
    checks.start(names)
    while any(map(checks.activity, names)):
        time.sleep(0.05)
    fresh = [checks.kept(name) for name in names]
    monkeypatch.setattr(board, "_results", {})
    for name, before in zip(names, fresh, strict=True):
        after = checks.kept(name)
        assert after is not before and after.result.to_dict() == before.result.to_dict()
        assert after.result.panel().text() == before.result.panel().text()
        assert len(after.result.figure().data) == len(before.result.figure().data)
    assert board.Board(shop.launch(), "another run").kept("history") is None


def test_a_run_is_found_again_nearby_or_where_it_was(shop_run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    near = saved_runs.key_of(canviz.open(shutil.copytree(shop_run, tmp_path / "runs" / "my run")))
    assert saved_runs.reopen(near).run.name == "my run"
    assert saved_runs.reopen("my-run-0123456789") is None
    far = saved_runs.key_of(canviz.open(shop_run))
    assert saved_runs.reopen(far) is None
    saved_runs.remember(far, shop_run)
    assert saved_runs.key_of(saved_runs.reopen(far)) == far


def test_a_zip_opens_as_its_run_unless_it_is_damaged(shop, tmp_path):
    (path := tmp_path / "sent.zip").write_bytes(content := shop.zipped())
    assert canviz.open(path).fingerprint() == shop.fingerprint()
    middle = len(content) // 2
    for damaged in (content[:middle], content[:middle] + bytes(9) + content[middle + 9 :]):
        path.write_bytes(damaged)
        with pytest.raises(canviz.InputError, match=r"sent\.zip"):
            canviz.open(path)


def messages():
    """Each text in the code that reads users' files, with "x" for what is filled in."""
    for folder in ("tables", "ingest", "abtest", "training", "nn"):
        for path in (Path(canviz.__file__).parent / folder).rglob("*.py"):
            tree = ast.parse(path.read_text("utf-8"))
            skipped = {id(n.value) for n in ast.walk(tree) if isinstance(n, ast.Expr)}
            for node in ast.walk(tree):
                if isinstance(node, ast.JoinedStr):
                    skipped |= set(map(id, node.values))
                    yield "".join(v.value if type(v) is ast.Constant else "x" for v in node.values)
                elif isinstance(node, ast.Constant) and id(node) not in skipped:
                    yield str(node.value)


def test_no_message_on_a_page_names_a_flag():
    flagged = [text for text in messages() if re.search(r"\w .*--[a-z]|--[a-z]+ [a-z]+ ", text)]
    assert len(flagged) > 15
    left = [text for text in map(as_controls, flagged) if re.search("--[a-z]", text)]
    assert [text for text in left if "takes ROLE=NAME" not in text] == []


@pytest.mark.parametrize(
    ("message", "on_a_page"),
    [
        ("Name it with --item-column item=NAME.", "Name it under the item table's “Item”."),
        (
            'Settle it with --column time=a.b or --column time="c d".',
            "Settle it with “Time” set to 'a.b' or “Time” set to 'c d'.",
        ),
        ("(or pass --column ignore=y)", "(or set “Ignore” to 'y')"),
    ],
)
def test_a_flag_becomes_its_control(message, on_a_page):
    assert as_controls(message) == on_a_page


def test_a_named_address_is_spelt_as_a_browser_would(monkeypatch):
    monkeypatch.setattr(proxies, "_named", [])
    proxies.name("https://Example.org:443/proxy/{port}/", 8502)
    assert proxies.named().geturl() == "https://example.org/proxy/8502"
    for bad in ("example.org/canviz", "ftp://example.org", "https://example.org/?a=1"):
        with pytest.raises(canviz.InputError, match="whole address"):
            proxies.name(bad, 8502)


def test_colab_names_its_proxy_and_may_frame_the_app(monkeypatch):
    monkeypatch.setattr(proxies, "_named", [])
    assert proxies.framers() == ()
    answers = {"google.colab.kernel.proxyPort(8501)": "https://8501-a.colab.test/"}
    colab = SimpleNamespace(output=SimpleNamespace(eval_js=answers.get))
    monkeypatch.setitem(sys.modules, "google.colab", colab)
    proxies.name(None, 8501)
    assert proxies.named().netloc == "8501-a.colab.test"
    assert "https://colab.research.google.com" in proxies.framers()
