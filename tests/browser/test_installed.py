"""Installed outside the checkout, `canviz` opens the same demo."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import psutil
import pytest

from canviz.locations import APP_FOLDER, DEMO
from tests.support.app import free_port, serving, wait_for_port

ROOT = APP_FOLDER


def call(*command, **options):
    return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout


def from_wheel(folder):
    call(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder, cwd=ROOT)
    return next(folder.glob("*.whl"))


def from_git(folder):
    clone = shutil.copytree(
        ROOT, folder / "clone", ignore=shutil.ignore_patterns(".venv*", ".git", ".*cache")
    )
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    for arguments in (("init",), ("add", "."), (*identity, "commit", "-m", "all")):
        call("git", *arguments, cwd=clone)
    return f"git+{clone.as_uri()}"


@pytest.mark.parametrize("source", [from_wheel, from_git])
def test_an_installed_copy_opens_the_demo(source, tmp_path, demo, visit):
    venv.create(tmp_path / "env")
    python = tmp_path / "env" / "bin" / "python"
    # The libraries are borrowed, to spare a second torch. The editable canviz is not: .pth files do
    # not chain.
    site = Path(
        call(python, "-c", "import sysconfig; print(sysconfig.get_path('purelib'))").strip()
    )
    (site / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    options = ("--no-deps", "--no-build-isolation", "--no-index", "--ignore-installed")
    call(python, "-m", "pip", "install", *options, source(tmp_path), cwd=tmp_path)
    assert call(
        python, "-c", "from canviz.locations import DEMO; print(DEMO)", cwd=tmp_path
    ).startswith(str(site))
    with serving(command=[python.with_name("canviz")], cwd=tmp_path) as (address, _):
        page = visit(f"{address}/compare")
        assert page.locator(".cv-answer").inner_text().strip() == demo.compare().verdict()


def test_plain_streamlit_opens_a_deep_link_and_reports_a_bad_run(tmp_path, visit):
    for run, words in ((DEMO, "CAN ranks"), (tmp_path, "manifest.json cannot be read")):
        port = free_port()
        options = f"--server.port={port}", "--server.headless=true"
        command = [sys.executable, "-m", "streamlit", "run", ROOT / "app.py", *options]
        with subprocess.Popen(
            command, cwd=tmp_path, env=os.environ | {"CANVIZ_RUN": str(run)}
        ) as server:
            try:
                wait_for_port(port, server)
                assert words in visit(f"http://127.0.0.1:{port}/case?case=5").inner_text("body")
                assert {s.laddr.ip for s in psutil.Process(server.pid).net_connections()} == {
                    "127.0.0.1"
                }
            finally:
                server.terminate()
