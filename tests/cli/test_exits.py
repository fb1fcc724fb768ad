import errno
import io
import os
import signal
import subprocess
import sys

import pytest

from canviz.cli import main
from canviz.cli.terminal import say, tolerate_any_encoding
from tests.support.app import serving


@pytest.mark.parametrize(
    ("failure", "status", "words"),
    [
        (ZeroDivisionError("by \x1b[2J zero"), 70, "ZeroDivisionError: by  [2J zero"),
        (EOFError("cut short"), 70, "EOFError: cut short"),
        (SystemExit(1), 70, "sys.exit(1)"),
        (SystemExit("no weights"), 70, "no weights"),
        (KeyboardInterrupt(), 130, ""),
        (MemoryError(), 2, "not enough memory"),
        (OSError(errno.EROFS, "Read-only file system", "f.csv"), 2, "f.csv: Read-only file system"),
    ],
    ids=repr,
)
def test_only_a_fault_exits_with_1(monkeypatch, capsys, failure, status, words):
    def fail(*_, **__):
        raise failure

    monkeypatch.setattr("canviz.views.opening.open_run", fail)
    with pytest.raises(SystemExit) as ended:
        main(["check"])
    said = capsys.readouterr().err
    assert ended.value.code == status and words in said
    assert ("Traceback" in said) == (status == 70 and not isinstance(failure, SystemExit))


@pytest.mark.parametrize("words", ["--help", "evaluate --brief --json"])
def test_a_closed_pipe_ends_a_command_quietly(words):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "canviz", *words.split()]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, check=False)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


@pytest.mark.parametrize(
    ("encoding", "expected"),
    [
        ("cp1252", "3 -> -1 é \\u725b \\udcff"),
        ("gbk", "3 → -1 é 牛 \\udcff"),
        ("utf-8", "3 → −1 é 牛 \\udcff"),
    ],
)
def test_any_text_can_be_written_in_any_encoding(monkeypatch, encoding, expected):
    monkeypatch.setattr(sys, "stdout", stream := io.TextIOWrapper(io.BytesIO(), encoding))
    tolerate_any_encoding()
    say("3 → −1 é 牛 \udcff")
    assert stream.buffer.getvalue().decode(encoding) == f"{expected}\n"


def test_a_name_cannot_turn_the_rest_of_its_line_round(capsys):
    say("\u202emilk\u2067\u200f and \u0645\u06cc\u200c\u0634\u0648\u062f: 12th")
    assert capsys.readouterr().out == "milk and \u0645\u06cc\u200c\u0634\u0648\u062f: 12th\n"


def test_a_server_removes_uploads_at_sigterm_and_those_of_a_killed_one(tmp_path):
    script = (
        "import io, sys; from canviz.cli import main; from canviz.views import uploads\n"
        "upload = io.BytesIO(b'secret'); upload.file_id, upload.name = '1', 'events.csv'\n"
        "uploads.save(upload); main(sys.argv[1:])"
    )
    (killed := tmp_path / "canviz-uploaded-killed").mkdir()
    (killed / "earlier.csv").touch()
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with serving(command=(sys.executable, "-c", script), env=environment) as (_, server):
        assert [path.name for path in tmp_path.rglob("*.csv")] == ["events.csv"]
        server.send_signal(signal.SIGTERM)
        assert server.wait() == 143
    assert not list(tmp_path.glob("canviz*"))
