"""The commands and code in the README and the manual work as printed."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from colorseg.cli import cli
from tests.conftest import run

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    "page", ["README.md", "docs/commands.md", "docs/recipes.md", "docs/api.md"]
)
def test_examples(tmp_path, page):
    shutil.copytree(ROOT / "sample_images", tmp_path / "sample_images")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    blocks = re.findall(r"```(sh|python)\n(.*?)```", (ROOT / page).read_text(), re.S)
    blocks = [(kind, code) for kind, code in blocks if not code.startswith("make")]
    assert blocks
    for kind, code in blocks:
        shell = [sys.executable] if kind == "python" else ["bash", "-eo", "pipefail"]
        subprocess.run(
            [*shell, "-c", code], cwd=tmp_path, env=os.environ | {"PATH": path}, check=True
        )


def test_the_demo_ends_with_a_report(tmp_path):
    shutil.copytree(ROOT / "sample_images", tmp_path / "sample_images")
    installed = ["--assume-old=.venv/has-base", f"BIN={Path(sys.executable).parent}"]
    subprocess.run(["make", "-f", ROOT / "Makefile", *installed, "demo"], cwd=tmp_path, check=True)
    assert "OK: 3" in (tmp_path / "demo/report.html").read_text()
    assert (tmp_path / "demo/features/ihc_dp.tif").exists()


@pytest.mark.parametrize("command", cli.commands)
def test_every_help_has_an_example(command):
    assert f"  colorseg {command} " in run(f"{command} --help").stdout.partition("Example:")[2]
