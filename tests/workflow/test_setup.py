"""Where set-up takes torch from, against folders and a closed port that stand in for the indexes."""

import os
import socket
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from scripts.make_venv import install_cpu_torch, install_cuda_torch


def index_with(folder, version):
    """A package index that offers an empty torch."""
    (folder / "torch").mkdir(parents=True)
    name, info = f"torch-{version}-py3-none-any.whl", f"torch-{version}.dist-info"
    with zipfile.ZipFile(folder / "torch" / name, "w") as wheel:
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: torch\nVersion: {version}\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{info}/RECORD", "")
    (folder / "torch/index.html").write_text(f'<!DOCTYPE html><a href="{name}">{name}</a>')
    return folder.as_uri()


@pytest.fixture(autouse=True)
def pip_apart(tmp_path, monkeypatch):
    if subprocess.run([sys.executable, "-c", "import pip"], capture_output=True).returncode != 0:
        pytest.skip("needs pip")
    for name in [name for name in os.environ if name.startswith("PIP_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_TARGET", str(tmp_path / "installed"))


def test_a_gpu_build_is_taken_though_a_cpu_build_is_offered(tmp_path, monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", index_with(tmp_path / "usual", "1.0"))
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", index_with(tmp_path / "cpu", "1.0+cpu"))
    assert install_cuda_torch(Path(sys.executable), "1.0", "gpu")
    assert (tmp_path / "installed/torch-1.0.dist-info").exists()


@pytest.mark.parametrize(
    ("usual", "pytorchs", "found"), [("1.0+cpu", None, True), ("1.0", "1.0+cpu", True), ("1.0", None, False)]
)
def test_a_build_is_taken_wherever_it_is_offered(tmp_path, monkeypatch, usual, pytorchs, found):
    monkeypatch.setenv("PIP_INDEX_URL", index_with(tmp_path / "usual", usual))
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        unreachable = f"http://127.0.0.1:{closed.getsockname()[1]}"
        monkeypatch.setenv("TORCH_CPU_INDEX", index_with(tmp_path / "cpu", pytorchs) if pytorchs else unreachable)
        assert install_cpu_torch(Path(sys.executable), "1.0") == found
    assert (tmp_path / "installed/torch-1.0+cpu.dist-info").exists() == found
    if not found:
        monkeypatch.setenv("TORCH_GPU_INDEX", index_with(tmp_path / "cu126", "1.0+cu126"))
        assert install_cuda_torch(Path(sys.executable), "1.0", "cu126")
        assert (tmp_path / "installed/torch-1.0+cu126.dist-info").exists()
