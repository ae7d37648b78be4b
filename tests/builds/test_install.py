"""Installing the source distribution, and using the result from outside the checkout."""

import os
import shutil
import subprocess
import sys

import pytest

from csrc import build
from tests.builds.instrumented import ROOT, need
from tests.molecules import TINY, flags, write_csv


def python(folder, *arguments, **variables):
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=folder,
        env=os.environ | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


@pytest.fixture(scope="module")
def sdist(tmp_path_factory):
    pytest.importorskip("build.env", reason="needs the package 'build'")
    folder = tmp_path_factory.mktemp("sdist")
    ignored = shutil.ignore_patterns(".*", "build", "dataset", "runs", "*.egg-info")
    shutil.copytree(ROOT, folder / "copy", ignore=ignored)
    result = python(folder, "-m", "build", "--sdist", "--no-isolation", "--outdir", ".", "copy")
    assert result.returncode == 0, result.stdout
    return next(folder.glob("*.tar.gz"))


def install(source, folder, **variables):
    """Into ``folder``, from which Python then imports first."""
    options = ["--no-build-isolation", "--no-deps", "--no-index", "--no-cache-dir"]
    command = ["-m", "pip", "install", *options, "--target", folder / "site", source]
    return python(folder, *command, FORCE_CUDA="0", **variables)


def test_with_a_compiler(sdist, tmp_path):
    need(build.has_compiler(), "a C++ compiler")
    assert (result := install(sdist, tmp_path)).returncode == 0, result.stdout
    assert (tmp_path / "site" / "pyg_graphattn" / "py.typed").exists()
    settings = flags(dataset=write_csv(tmp_path / "a.csv"), target="oxygen", out="run", **TINY)
    variables = {"PYTHONPATH": "site", "PYG_GRAPHATTN_BACKEND": "native"}
    result = python(tmp_path, "site/bin/pyg-graphattn", "train", *settings, **variables)
    assert "rocauc: valid" in result.stdout


def test_without_a_compiler(sdist, tmp_path):
    assert (result := install(sdist, tmp_path, CXX="missing-compiler")).returncode == 0, (
        result.stdout
    )
    result = python(tmp_path / "site", "-m", "pyg_graphattn", "doctor")
    assert "scatter fallback, because the CPU library was not built" in result.stdout


def test_an_error_in_our_sources_fails_the_build(sdist, tmp_path):
    need(build.has_compiler(), "a C++ compiler")
    shutil.unpack_archive(sdist, tmp_path)
    (source,) = tmp_path.iterdir()
    (source / "csrc" / "cpu" / "a.cpp").write_text("#error planted\n")
    result = install(source, tmp_path, MAX_JOBS="1")
    assert result.returncode != 0
    assert "#error planted" in result.stdout
