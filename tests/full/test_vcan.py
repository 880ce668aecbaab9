"""The gateway on a real kernel's SocketCAN, under QEMU."""

import base64
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from support.centre import Whole
from support.gateway import SITE, Box, counter_log
from support.program import ROOT, eventually

RIGS = ROOT / "tests/rigs"
# A frame of eight bytes takes at least 111 bits.
SATURATED_FRAMES_A_SECOND = 1_000_000 / 111


def in_guest(script: Path, binary: Path) -> str:
    result = subprocess.run([RIGS / "vcan.sh", script, binary], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def number_after(label: str, output: str) -> float:
    return float(re.findall(label + r"\s*([\d.]+)", output)[0])


def test_frames_arrive_as_scans_whatever_happens_to_the_interface_and_the_clock(whole: Whole, box: Box, pb) -> None:
    output = in_guest(RIGS / "gateway/faults.sh", box.cli.path)
    assert re.search(r"vcan0: ok\n  402 Gas2 from Module2: \d+ frames, every ", output), output
    assert "not heard: Gas1, Air1, Air2" in output and "the DBC lacks (123)" in output and "CHECK FAILED" in output

    # The guest has no network, so its card is carried to a box that has.
    whole.apply(SITE)
    box.enrol_counter(whole)
    card = base64.b64decode(re.findall(r"SPOOL (\S+)", output)[0])
    subprocess.run(["tar", "-xz", "-C", box.folder], input=card, check=True)
    box.send(counter_log(range(1)))
    eventually(lambda: any(run.channels == ["n"] for run in whole.client().records("Scans", "north")))
    runs = whole.client().records("Scans", "north")[:-1]
    scans = [(scan, dict(zip(run.channels, scan.values, strict=True))) for run in runs for scan in run.scans]
    assert [(round(values["mq135_1"], 1), values["vendor_ppm"]) for _, values in scans] == [
        (n / 10, 2.5) for n in range(1, 7)
    ]
    good, estimated = pb.CLOCK_QUALITY_GOOD, pb.CLOCK_QUALITY_ESTIMATED
    assert [scan.clock for scan, _ in scans] == [good, good, good, good, estimated, good]
    assert 0 < scans[5][0].time.seconds - scans[4][0].time.seconds < 120


@pytest.mark.soak
def test_the_release_binary_is_small_and_keeps_up_with_a_saturated_bus(tmp_path: Path) -> None:
    subprocess.run(["cargo", "build", "--locked", "--release", "-p", "can-gateway"], cwd=ROOT, check=True)
    binary, frames = ROOT / "target/release/vocfleet-gateway", 300_000
    assert binary.stat().st_size <= 12_000_000
    guest = Path(shutil.copytree(RIGS / "gateway", tmp_path / "guest"))
    (guest / "flood").write_text(f"-g 0 -n {frames}")
    output = in_guest(guest / "flood.sh", binary)
    rate = frames / (number_after("ENDED", output) - number_after("BEGAN", output))
    print(f"{binary.stat().st_size} bytes, {number_after('VmHWM:', output)} KiB, {rate:.0f} frames a second")
    assert number_after("vcan0: frames decoded:", output) == frames + 1
    assert number_after("VmHWM:", output) < 15 * 1024
    assert rate > SATURATED_FRAMES_A_SECOND, "this machine emulates too slowly to saturate the bus"
