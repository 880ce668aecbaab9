"""Each way of installing gives a program that works outside the checkout."""

import os
import subprocess
import tarfile
import time
import urllib.request

import pytest
from support.browser import Demo
from support.inputs import file_commands
from support.program import ROOT, Program, eventually

pytestmark = pytest.mark.soak


def check_installed(installed, built, directory):
    for arguments in file_commands(built, directory / "files", 1).values():
        subprocess.run([installed, *arguments], cwd=directory / "files", check=True, stdout=subprocess.DEVNULL)

    began = time.monotonic()
    demo = Demo(Program(installed), directory / "demo")
    request = urllib.request.Request(demo.url, headers={"cookie": f"vocfleet_session={demo.token}"})
    try:
        answers = ["ppm as toluene", " left", " setpoints"]
        eventually(lambda: all(answer in urllib.request.urlopen(request).read().decode() for answer in answers))
        print(f"the demo's page had all three answers after {time.monotonic() - began:.1f} s")
    finally:
        demo.stop()


def test_the_release_archive(vocfleet, tmp_path):
    subprocess.run(["make", "dist"], cwd=ROOT, check=True)
    with tarfile.open(max((ROOT / "dist").glob("*.tar.gz"), key=os.path.getmtime)) as archive:
        archive.extractall(tmp_path / "unpacked", filter="data")
    (unpacked,) = (tmp_path / "unpacked").iterdir()
    assert "calibration" in (unpacked / "completions/vocfleet.bash").read_text()
    assert "enrol" in Program(unpacked / "vocfleet-gateway").run("--help")
    check_installed(unpacked / "vocfleet", vocfleet, tmp_path)


def test_cargo_install_from_git(vocfleet, tmp_path):
    command = ["cargo", "install", "--locked", "--git", ROOT.as_uri(), "--root", tmp_path, "vocfleet"]
    subprocess.run(command, cwd=tmp_path, check=True)
    check_installed(tmp_path / "bin/vocfleet", vocfleet, tmp_path)
