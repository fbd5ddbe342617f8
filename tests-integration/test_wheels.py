"""What is released: each sdist, the wheel built from it, and an install of those wheels."""

import importlib.metadata
import os
import shutil
import sysconfig
import tarfile
import venv
import zipfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from programs import ROOT, python, python_blocks, run

PACKAGES = ("numba-vulkan", "nv-autotune", "nv-compiler", "nv-runtime")


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    for package in PACKAGES:
        source = ROOT / "packages" / package
        python("-m", "build", "--no-isolation", "--outdir", folder, source, folder=folder)
    return folder


@pytest.mark.parametrize("package", PACKAGES)
def test_the_archives_are_complete(dist, package):
    module, source = package.replace("-", "_"), ROOT / "packages" / package / "src"
    (wheel,), (sdist,) = dist.glob(f"{module}-*.whl"), dist.glob(f"{module}-*.tar.gz")
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
    modules = {path.relative_to(source).as_posix() for path in source.rglob("*.py")}
    assert {name for name in names if ".dist-info/" not in name} >= {*modules, f"{module}/py.typed"}
    assert any(name.endswith(".dist-info/licenses/LICENSE") for name in names)
    with tarfile.open(sdist) as archive:
        assert any("/tests/test_" in name for name in archive.getnames())


def lend_dependencies(site):
    """Link into `site` what its packages declare, from this environment, so no index is needed."""
    waiting, seen = list(importlib.metadata.distributions(path=[str(site)])), set(PACKAGES)
    while waiting:
        for wanted in map(Requirement, waiting.pop().requires or []):
            name = canonicalize_name(wanted.name)
            if name in seen or (wanted.marker and not wanted.marker.evaluate({"extra": ""})):
                continue
            seen.add(name)
            waiting.append(lent := importlib.metadata.distribution(name))
            for top in {file.parts[0] for file in lent.files} - {"..", "__pycache__"}:
                (site / top).symlink_to(lent.locate_file(top))


@pytest.mark.skipif(os.name == "nt", reason="needs symbolic links")
def test_the_readme_runs_in_a_clean_environment_with_the_wheels(dist, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    home = tmp_path / "environment"
    venv.create(home, with_pip=True, symlinks=True)
    paths = sysconfig.get_paths("venv", vars={"base": home, "platbase": home})
    site, pip = Path(paths["purelib"]), shutil.which("pip", path=paths["scripts"])
    run(pip, "install", "--no-index", "--no-deps", "--no-compile", *dist.glob("*.whl"), folder=home)
    lend_dependencies(site)
    run(pip, "check", folder=home)

    script = tmp_path / "first.py"
    script.write_text(python_blocks(ROOT / "README.md")[0] + "print(nv.__file__)")
    command = shutil.which("numba-vulkan", path=paths["scripts"])
    result, mean, origin = run(command, "run", script, folder=tmp_path).splitlines()
    assert float(mean) == pytest.approx(0.7468, abs=1e-3)  # The integral of exp(-y * y) up to 1.
    assert result == "[0. 2. 4. 6. 8.]"
    assert Path(origin).is_relative_to(site)
    assert "a kernel ran on" in run(command, "doctor", folder=tmp_path)
