"""The gateway on a real kernel's SocketCAN, under QEMU."""

import base64
import os
import re
import shutil
import subprocess
from pathlib import Path
from typing import Any

import pytest
from support.api import Client
from support.centre import Whole
from support.certificates import make_certificates
from support.gateway import SITE, Box, counter_log
from support.program import ROOT, Program, eventually

RIGS = ROOT / "tests/rigs"
# A frame of eight bytes takes at least 111 bits.
SATURATED_FRAMES_A_SECOND = 1_000_000 / 111
MAX_RESIDENT_KIB = 15 * 1024


def in_guest(script: Path, binary: Path, **env: str) -> str:
    result = subprocess.run([RIGS / "vcan.sh", script, binary], env=os.environ | env, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def number_after(label: str, output: str) -> float:
    return float(re.findall(label + r"\s*([\d.]+)", output)[0])


def test_frames_arrive_as_scans_whatever_happens_to_the_interface_and_the_clock(
    whole: Whole, box: Box, pb: Any
) -> None:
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


@pytest.fixture(scope="module")
def release() -> Path:
    subprocess.run(["cargo", "build", "--locked", "--release", "-p", "can-gateway"], cwd=ROOT, check=True)
    return ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "release/vocfleet-gateway"


@pytest.mark.soak
def test_the_release_binary_is_small_and_keeps_up_with_a_saturated_bus(release: Path, tmp_path: Path) -> None:
    guest, frames = Path(shutil.copytree(RIGS / "gateway", tmp_path / "guest")), 150_000
    (guest / "flood").write_text(f"-g 0 -n {frames}")
    output = in_guest(guest / "flood.sh", release, PACED="1")
    rate = frames / (number_after("ENDED", output) - number_after("BEGAN", output))
    print(f"{release.stat().st_size} bytes, {number_after('VmHWM:', output)} KiB, {rate:.0f} frames a second")
    assert release.stat().st_size <= 12_000_000 and number_after("VmHWM:", output) < MAX_RESIDENT_KIB
    assert number_after("vcan0: frames decoded:", output) == frames + 1
    assert rate > SATURATED_FRAMES_A_SECOND


@pytest.mark.soak
def test_the_release_binary_stays_small_while_a_day_drains_over_tls(
    vocfleet: Program, release: Path, tmp_path: Path
) -> None:
    authority, certificate, key = map(str, make_certificates(tmp_path))
    centre = Whole(vocfleet.with_env(VOCFLEET_TLS_CERT=certificate, VOCFLEET_TLS_KEY=key), tmp_path / "centre")
    box, client = Box(Program(release), tmp_path / "box"), Client(centre.url, centre.token, Path(authority))
    try:
        client.call("SiteService.ApplySite", description=SITE)
        box.enrol(centre, "--ca", authority)
        box.start("--log", "-")
        assert box.process and box.process.stdin
        seconds = range(1_700_000_000, 1_700_086_402, 2)
        frames = [f"40{n}#102710271027" for n in range(1, 9)] + [f"41{n}#D007A00F" for n in range(1, 9)]
        box.process.stdin.writelines(f"({second}.0) can0 {frame}\n" for second in seconds for frame in frames)
        box.process.stdin.flush()
        eventually(lambda: client.records("Scans", "north", start_time={"seconds": seconds[-2]}), 300)
        peak = number_after("VmHWM:", Path(f"/proc/{box.process.pid}/status").read_text())
        print(f"{peak} KiB")
        assert peak < MAX_RESIDENT_KIB
    finally:
        box.kill()
        centre.stop()
