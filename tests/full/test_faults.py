"""Whatever dies, the records end up the same as in an undisturbed run."""

import bisect
import os
import random
import signal
import subprocess
import time

import pytest
from support.centre import SERVICES, Distributed, Whole
from support.fleet import fleet
from support.link import Link
from support.program import eventually

STEP_SECONDS = 20
#: Each site's log is cut into so many parts, and events are recorded between them.
PARTS = 3
#: A calm centre has no cause for these.
ALARMS_OF_FAULTS = {"site_silent", "central_outage", "backup_restored"}


class Gateways:
    """A real `gateway replay` for each site, all behind one link."""

    def __init__(self, centre, logs, dbc, speed):
        self.link = Link(int(centre.url.rsplit(":", 1)[1]))
        self.commands = [
            [centre.vocfleet.path, "gateway", "replay", log, "--dbc", dbc, "--url", self.link.url] for log in logs
        ]
        self.tokens = [centre.new_token("gateway", f"site-{site}") for site in range(len(logs))]
        self.start(*(["--speed", str(speed)] if speed else []))

    def start(self, *pace):
        self.processes = [
            subprocess.Popen([*command, *pace], env=os.environ | {"VOCFLEET_TOKEN": token})
            for command, token in zip(self.commands, self.tokens, strict=True)
        ]

    def wait(self):
        assert [process.wait(timeout=600) for process in self.processes] == [0] * len(self.processes)

    def close(self):
        for process in self.processes:
            process.kill()
            process.wait()
        self.link.close()


class Faults:
    def __init__(self, centre, rng):
        self.centre, self.rng = centre, rng
        self.link = None
        self.backup = centre.directory / "backup.dump"
        self.handovers = []

    def all(self):
        kills = [lambda service=service: self.kill(service) for service in SERVICES]
        others = [self.kill_a_replica, self.pause_a_holder, self.restart_redis, self.wipe_redis]
        return kills + others + [self.crash_postgres, self.restore_postgres, self.cut_link]

    def linger(self):
        time.sleep(self.rng.uniform(0.2, 1.5))

    def kill(self, service):
        self.centre.kill(service)
        self.linger()
        self.centre.start(service)

    def holders(self):
        sql = """SELECT count(DISTINCT member), count(*) FROM stage_shards JOIN stage_members USING (stage, member)
                 WHERE stage = 'calibration' AND expires > extract(epoch FROM now()) * 1e6"""
        return tuple(map(int, self.centre.sql(sql)[0]))

    def with_a_second_holder(self):
        self.centre.start("calibration", "-2")
        eventually(lambda: self.holders() == (2, self.centre.shards))

    def kill_a_replica(self):
        self.with_a_second_holder()
        self.centre.kill("calibration-2")
        killed = time.monotonic()
        eventually(lambda: self.holders() == (1, self.centre.shards))
        ends = self.centre.sql("SELECT shard, position FROM journal_heads")
        behind = " OR ".join(f"(shard = {shard} AND stored < {position})" for shard, position in ends)
        eventually(
            lambda: not self.centre.sql(f"SELECT 1 FROM stage_shards WHERE stage = 'calibration' AND ({behind})")
        )
        self.handovers.append(time.monotonic() - killed)

    def pause_a_holder(self):
        self.with_a_second_holder()
        paused = self.centre.processes["calibration-2"]
        paused.send_signal(signal.SIGSTOP)
        eventually(lambda: self.holders() == (1, self.centre.shards))
        self.linger()
        paused.send_signal(signal.SIGCONT)
        self.linger()
        self.centre.stop("calibration-2")

    def restart_redis(self):
        self.centre.redis.stop()
        self.linger()
        self.centre.redis.start()

    def wipe_redis(self):
        self.centre.redis.command("FLUSHALL")

    def crash_postgres(self):
        self.centre.postgres.stop()
        self.linger()
        self.centre.postgres.start()

    def restore_postgres(self):
        """With every service left running."""
        self.centre.postgres.tool("pg_dump", "--format=custom", "--file", self.backup, self.centre.database_url)
        time.sleep(3)
        self.centre.restore_postgres(self.backup)

    def cut_link(self):
        self.link.cut()
        time.sleep(2)
        self.link.mend()


def results(centre, site, start, end):
    client, span = centre.client(), {"start_time": {"seconds": start}, "end_time": {"seconds": end}}
    exports = {kind: centre.cli.run("export", kind, "--site", site) for kind in ["scans", "readings", "verdicts"]}
    for period in ["MINUTE", "HOUR"]:
        asked = {"site_id": site, "point_id": "stack", "period": f"PERIOD_{period}", **span}
        averages = client.call("HistorianService.ListAverages", **asked).averages
        exports[period] = [(average.start_time.seconds, average.mean, average.values) for average in averages]
    alarms = client.call("AlarmService.ListAlarms", site_id=site, filter="ALARM_FILTER_ALL").alarms
    exports["alarms"] = sorted(
        (alarm.raise_time.seconds, alarm.kind, alarm.subject_id, alarm.message, alarm.clear_time.seconds)
        for alarm in alarms
        if alarm.kind not in ALARMS_OF_FAULTS
    )
    exports["events"] = [event.summary for event in client.call("SiteService.ListEvents", site_id=site).events]
    return exports


def cut_log(log, times):
    """The frames from each of `times` up to the next."""
    parts = [[] for _ in times]
    for line in log.splitlines(keepends=True):
        parts[bisect.bisect_right(times, float(line[1 : line.index(")")])) - 1].append(line)
    return ["".join(part) for part in parts]


def record_events(centre, site, part, second):
    """What people do at a site before a part of its log, which begins at `second`."""
    client, now = centre.client(), {"seconds": second}
    if part == 0:
        description = client.call("SiteService.GetSite", site_id=site).description
        centre.apply(description.replace("value = 40", 'value = 25, period = "minute"'))
    elif part == 1:
        client.call("FilterService.RecordEfficiency", site_id=site, time=now, efficiency=40)
    else:
        client.call("FilterService.RecordFilterChange", site_id=site, time=now)
        client.call("CalibrationService.ReplaceModule", site_id=site, module=2, time=now)


def disturb_and_compare(vocfleet, postgres, redis, directory, seed, sites, scans, rounds):
    start = (int(time.time()) - scans * STEP_SECONDS) // 3600 * 3600 - 3600
    # The last hour is still open.
    span = (start, (start + scans * STEP_SECONDS) // 3600 * 3600 - 3600)
    dbc = directory / "bus.dbc"
    dbc.write_text(vocfleet.run("can", "dbc"))
    part_starts = [start + part * (scans // PARTS) * STEP_SECONDS for part in range(PARTS)]
    logs = [[directory / f"{site}-{part}.log" for site in range(sites)] for part in range(PARTS)]
    for site in range(sites):
        whole_log = fleet(vocfleet).run("log", site, start, STEP_SECONDS, scans)
        for part, text in enumerate(cut_log(whole_log, part_starts)):
            logs[part][site].write_text(text)
    site_ids = [f"site-{site}" for site in range(sites)]

    calm = Whole(vocfleet, directory / "calm")
    centre = Distributed(vocfleet, directory / "disturbed", postgres, redis)
    running = []
    try:
        for each in [calm, centre]:
            fleet(each.cli).run("setup", sites, start)
        faults = Faults(centre, random.Random(seed))
        order = [fault for _ in range(rounds) for fault in faults.rng.sample(faults.all(), k=len(faults.all()))]
        for part, second in enumerate(part_starts):
            for site in site_ids:
                record_events(calm, site, part, second)
            running.append(Gateways(calm, logs[part], dbc, speed=None))
            running[-1].wait()

            # The stages die with the events applied, or not, and not yet committed.
            for site in site_ids:
                record_events(centre, site, part, second)
            for service in ["calibration", "filter-lifecycle", "historian"]:
                centre.kill(service)
                centre.start(service)
            gateways = Gateways(centre, logs[part], dbc, speed=scans * STEP_SECONDS / (rounds * 55))
            running.append(gateways)
            # A replay gives up on a centre that has never answered.
            epochs = [[str(sites * (part + 1))]]
            eventually(lambda epochs=epochs: centre.sql("SELECT count(*) FROM scan_cursors") == epochs)
            faults.link = gateways.link
            for fault in order[part::PARTS]:
                faults.linger()
                fault()
            gateways.wait()
            # A gateway keeps what was acknowledged. A replay that had ended before a restore must be run again.
            gateways.start()
            gateways.wait()
            eventually(lambda: all(centre.probe(service, "/readyz")[0] == 200 for service in SERVICES))

        for site in site_ids:
            expected = results(calm, site, *span)
            assert expected["readings"].count("\n") == scans + 1 and expected["HOUR"]
            assert expected["verdicts"].count("\n") > 2
            assert {"limit_exceeded", "replace_carbon"} <= {alarm[1] for alarm in expected["alarms"]}
            try:
                eventually(lambda site=site, expected=expected: results(centre, site, *span) == expected, 120)
            finally:
                assert results(centre, site, *span) == expected
            centre.cli.run("verify", "--site", site)
        return faults.handovers
    finally:
        for each in running:
            each.close()
        calm.stop()
        centre.stop()


def test_every_fault_once(vocfleet, postgres, redis, tmp_path):
    disturb_and_compare(vocfleet, postgres, redis, tmp_path, seed=1, sites=4, scans=900, rounds=1)


@pytest.mark.soak
@pytest.mark.parametrize("seed", [2, 3])
def test_every_fault_three_times_under_load(vocfleet, postgres, redis, tmp_path, seed):
    handovers = disturb_and_compare(vocfleet, postgres, redis, tmp_path, seed, sites=24, scans=5000, rounds=3)
    print(f"a dead replica's sites had caught up within {max(handovers):.1f} s")


def test_up_loses_nothing_to_sigkill_and_restores_from_a_backup(vocfleet, whole, tmp_path):
    start, scans = int(time.time()) - 30_000, 1000
    fleet(whole.cli).run("setup", 1, start)
    dbc, log = tmp_path / "bus.dbc", tmp_path / "bus.log"
    dbc.write_text(vocfleet.run("can", "dbc"))
    log.write_text(fleet(vocfleet).run("log", 0, start, STEP_SECONDS, scans))
    gateways = Gateways(whole, [log], dbc, speed=scans * STEP_SECONDS / 6)
    try:
        database, backup = whole.directory / "data/vocfleet.db", tmp_path / "backup.db"
        eventually(lambda: whole.client().records("Scans", "site-0"))
        subprocess.run(["sqlite3", database, f"VACUUM INTO '{backup}'"], check=True)
        for pause in [0.7, 1.3, 0.4]:
            time.sleep(pause)
            whole.kill("up")
            whole.start()
        gateways.wait()
        eventually(lambda: whole.cli.run("export", "--site", "site-0").count("\n") == scans + 1)
        before = whole.cli.run("export", "--site", "site-0")

        whole.stop()
        for file in database.parent.glob("vocfleet.db*"):
            file.unlink()
        backup.rename(database)
        whole.start()
        gateways.start()
        gateways.wait()
        eventually(lambda: whole.cli.run("export", "--site", "site-0") == before)
    finally:
        gateways.close()
