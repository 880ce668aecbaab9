"""No scan is lost or doubled between a gateway and its centres."""

import json
import random
import shutil
import time
from pathlib import Path

import pytest
from grpc import StatusCode
from support.centre import Centre, Whole
from support.gateway import COUNTER_DBC, SITE, Box, counter_log, stored
from support.program import Program, eventually


def await_stored(centre: Centre, numbers: list[int]) -> None:
    eventually(lambda: len(stored(centre)) >= len(numbers))
    assert stored(centre) == numbers


def spool_offline(box: Box, log: str) -> None:
    box.start_on(log)
    eventually(lambda: "the log is in the spool" in box.messages(), 300)
    box.kill()


def test_replay_sends_what_decode_prints_once_however_often_it_runs(whole: Whole, tmp_path: Path) -> None:
    whole.apply(SITE)
    rng, dbc, log = random.Random(1), tmp_path / "reference.dbc", tmp_path / "bus.log"
    dbc.write_text(whole.cli.run("can", "dbc"))
    lines = [
        f"({1_700_000_000 + 2 * scan}.{500 * module:06}) can0 40{module}#{rng.randbytes(6).hex()}\n"
        for scan in range(500)
        for module in range(1, 9)
        if rng.random() < 0.8
    ]
    log.write_text("".join(lines))
    for speed in [["--speed", 1000], []]:
        result = whole.cli.attempt("gateway", "replay", log, "--dbc", dbc, *speed)
        assert result.returncode == 0 and ("had 500 already" in result.stderr) == (not speed), result.stderr
    printed = whole.cli.run("can", "decode", log, "--dbc", dbc, "--wide").splitlines()
    eventually(lambda: len(whole.cli.run("export", "scans", "--site", "north").splitlines()) >= 501)
    exported = whole.cli.run("export", "scans", "--site", "north").splitlines()
    assert [row.rsplit(",", 1)[0] for row in exported] == printed


def test_replay_keeps_its_pace_and_names_what_is_wrong(whole: Whole, tmp_path: Path) -> None:
    whole.apply(SITE)
    dbc, log = tmp_path / "counter.dbc", tmp_path / "bus.log"
    dbc.write_text(COUNTER_DBC)
    log.write_text(counter_log(range(11)))
    began = time.monotonic()
    whole.cli.run("gateway", "replay", log, "--dbc", dbc, "--speed", 20)
    assert time.monotonic() - began >= 1
    for text, flags, cause in [
        (counter_log(range(3)), ["--site", "south"], "south"),
        (counter_log(range(3)), ["--gateway", "other"], "it has box"),
        ("can0 001 [4] 01 00 00 00\n", [], "--start"),
        ("(1.0) can0 002#00\n", [], "none of its frames"),
    ]:
        log.write_text(text)
        result = whole.cli.attempt("gateway", "replay", log, "--dbc", dbc, *flags)
        assert result.returncode == 1 and cause in result.stderr, result.stderr
    await_stored(whole, list(range(11)))


def test_enrolment_leaves_a_token_that_writes_one_site_and_can_be_rotated(whole: Whole, box: Box) -> None:
    whole.apply(SITE)
    box.enrol_counter(whole)
    whole.apply(SITE.replace("north", "south"))
    token_file = box.folder / "centre-1.token"
    token = token_file.read_text()
    assert token != whole.token and token_file.stat().st_mode & 0o777 == 0o600
    assert whole.client(token).refusal("IngestService.PushScans", site_id="south")[0] == StatusCode.PERMISSION_DENIED
    assert whole.client(token).refusal("SiteService.ApplySite", description=SITE)[0] == StatusCode.PERMISSION_DENIED
    moved = box.cli.attempt("enrol", "--url", whole.url, "--token", whole.token, "--site", "south")
    assert moved.returncode == 1 and "site north" in moved.stderr

    box.cli.run("rotate-tokens")
    assert token_file.read_text() != token
    box.send(counter_log(range(5)))
    await_stored(whole, list(range(5)))

    def problems() -> dict[str, str | None]:
        return {
            it["part"]: it["problem"] for it in json.loads(box.cli.attempt("check", "--seconds", 1, "--json").stdout)
        }

    assert [part for part, problem in problems().items() if problem] == ["can0"]
    whole.stop()
    assert "no answer" in str(problems()[whole.url])


def test_every_spooled_scan_arrives_once_through_kills_and_torn_writes(centre: Centre, box: Box) -> None:
    centre.apply(SITE)
    box.enrol_counter(centre)
    rng, spool, next_number = random.Random(2), box.folder / "spool", 0
    for life in range(40):
        box.start("--log", "-")
        assert box.process and box.process.stdin
        if life % 5:
            eventually(lambda: "recording" in box.messages())
        for _ in range(rng.randint(1, 12)):
            numbers = range(next_number, next_number := next_number + rng.randint(1, 40))
            box.process.stdin.write(counter_log(numbers))
            box.process.stdin.flush()
            time.sleep(rng.uniform(0, 0.02))
        box.kill()
        if life % 3 == 1 and (segments := sorted(spool.glob("*.scans"))):
            with segments[-1].open("ab") as last:
                last.write(rng.choice([rng.randbytes(rng.randint(1, 50)), bytes(4096)]))
    box.send(counter_log(range(next_number, next_number + 1)))
    spooled = box.spooled()
    assert len({row["epoch"] for row in box.dump()}) > 10 and spooled == sorted(set(spooled))
    await_stored(centre, spooled)


@pytest.mark.parametrize("seconds", [20, pytest.param(2, marks=pytest.mark.soak)])
def test_a_week_offline_drains_in_order_while_the_site_keeps_its_own_centre(
    vocfleet: Program, whole: Whole, box: Box, tmp_path: Path, seconds: int
) -> None:
    local = Whole(vocfleet, tmp_path / "local")
    try:
        for centre in whole, local:
            centre.apply(SITE)
        box.enrol_counter(whole)
        box.enrol(local)
        whole.stop()
        week = range(7 * 86_400 // seconds)
        box.start_on(counter_log(week, seconds))
        await_stored(local, list(week))
        whole.start()
        box.wait()
        await_stored(whole, list(week))
    finally:
        local.stop()


def test_a_restored_backup_is_sent_what_it_lacks(whole: Whole, box: Box) -> None:
    whole.apply(SITE)
    box.enrol_counter(whole)
    data, backup = whole.directory / "data", whole.directory / "backup"
    box.send(counter_log(range(10)))
    whole.stop()
    shutil.copytree(data, backup)
    whole.start()
    for first in 10, 20:
        box.send(counter_log(range(first, first + 10)))
    whole.stop()
    shutil.rmtree(data)
    backup.rename(data)
    whole.start()
    box.send(counter_log(range(30, 40)))
    await_stored(whole, list(range(40)))


def test_a_cloned_card_and_a_swapped_box_lose_and_double_nothing(
    whole: Whole, box: Box, gateway: Program, tmp_path: Path
) -> None:
    whole.apply(SITE)
    box.enrol_counter(whole)
    whole.stop()
    box.start("--log", "-")
    assert box.process and box.process.stdin
    print(counter_log(range(11)), file=box.process.stdin, flush=True)
    eventually(lambda: "recording" in box.messages() and len(box.spooled()) == 10)
    shutil.copytree(box.folder, tmp_path / "clone")
    print(counter_log(range(11, 20)), file=box.process.stdin)
    box.process.stdin.close()
    whole.start()
    box.wait()

    Box(gateway, tmp_path / "clone").send(counter_log(range(20, 30)))
    whole.stop()
    spool_offline(box, counter_log(range(40, 50)))
    whole.start()
    new = Box(gateway, tmp_path / "new")
    new.enrol_counter(whole)
    new.send(counter_log(range(30, 40)))
    box.send(counter_log(range(50, 60)))
    await_stored(whole, list(range(60)))


def test_a_full_spool_drops_the_oldest_counts_them_and_raises_an_alarm(whole: Whole, box: Box) -> None:
    whole.apply(SITE)
    box.enrol_counter(whole)
    box.add_settings("[spool]\nmax_mib = 1")
    whole.stop()
    spool_offline(box, counter_log(range(60_000)))
    assert sum(file.stat().st_size for file in (box.folder / "spool").iterdir()) <= 1 << 20
    whole.start()
    box.send(counter_log(range(60_000, 60_001)))
    kept = box.spooled()
    assert 10_000 < kept[0] < 20_000 and kept == list(range(kept[0], 60_001))
    eventually(lambda: stored(whole)[-1:] == [60_000])
    lost = stored(whole)[0]
    assert stored(whole) == list(range(lost, 60_001)) and f"{lost} scans were dropped" in box.messages()
    eventually(lambda: f"lost {lost} scans" in str(whole.client().call("AlarmService.ListAlarms")))
