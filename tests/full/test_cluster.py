"""The chart on a real one-node Kubernetes, upgraded from the last release's chart and images. It needs root."""

import os
import subprocess
import sys

import pytest
from support.program import ROOT

RIGS = ROOT / "tests/rigs"


@pytest.mark.soak
def test_the_chart_installs_scales_upgrades_and_rolls_back_without_loss():
    subprocess.run([RIGS / "install.sh", "cluster"], check=True)
    subprocess.run([RIGS / "images.sh", os.environ.get("VOCFLEET_IMAGE_PROFILE", "dev")], check=True)
    # The cluster has a network of its own, so its tests run in there.
    inside = [sys.executable, "-m", "pytest", "-xvs", "--durations=0", "tests/full/inside_cluster.py"]
    subprocess.run([RIGS / "cluster.sh", *inside], cwd=ROOT, check=True)
