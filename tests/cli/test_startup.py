import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    "words",
    [
        "--help",
        "launch --help",
        "explain",
        "explain --case -1",
        "train x.csv --out y --model nope",
        "sweep x.csv --out y --config nowhere.toml",
        "launch --check nope",
        "export --out x.onnx --model nope",
        "evaluate --brief",
    ],
)
def test_help_and_mistakes_do_not_import_torch(words, tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "canviz", *words.split()]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, check=False)
    assert done.returncode == (0 if words.endswith(("--help", "--brief")) else 2)
    assert " typer\n" in done.stderr and " torch\n" not in done.stderr
