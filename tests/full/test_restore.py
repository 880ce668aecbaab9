"""After a restore no loop runs unasked, and an admin is told which tokens to review."""

import shutil
import subprocess

import pytest
from grpc import StatusCode
from support.centre import Distributed
from support.plain_site import PlainSite
from support.program import eventually
from support.servers import Postgres


class Story:
    """A closed loop and a token, both of which end after the backup."""

    def __init__(self, centre, pb):
        self.centre, self.pb = centre, pb
        self.site = PlainSite(centre, "north")
        self.site.train()
        self.site.set_mode("CLOSED_LOOP")
        self.token = centre.cli.run("token", "create", "kim", "--role", "operator", "--site", "north").strip()
        self.token_id = centre.client(self.token).call("AccessService.GetCaller").token.token_id
        self.move = self.site.next_move()

    def go_on_after_the_backup(self):
        self.site.set_mode("OFF")
        self.centre.cli.run("token", "revoke", self.token_id)

    def mode(self):
        return self.site.call("OptimizerService.GetPlantStatus").status.mode

    def assert_unnoticed(self):
        assert self.centre.sql("SELECT count(*) FROM restores") == [["0"]]
        assert self.mode() == self.pb.PLANT_MODE_CLOSED_LOOP

    def assert_noticed(self):
        centre, site = self.centre, self.site
        eventually(lambda: centre.cli.attempt("site", "list").returncode == 0)
        claim = {"site_id": "north", "advice_id": self.move.advice_id}
        eventually(lambda: site.client.refusal("OptimizerService.ClaimAdvice", **claim)[1].count("withdrawn"))
        [alarm] = eventually(lambda: centre.open_alarms("backup_restored"))
        assert alarm.severity == self.pb.SEVERITY_CRITICAL and f"{self.token_id} (kim, operator)" in alarm.message
        eventually(lambda: self.mode() == self.pb.PLANT_MODE_ADVISE)
        assert "restored" in eventually(lambda: centre.open_alarms("optimizer_handed_over"))[0].message
        assert centre.sql("SELECT count(*) FROM restores") == [["1"]]

        # It names every customer's tokens.
        seen_by_kim = centre.client(self.token).call("AlarmService.ListAlarms").alarms
        assert "backup_restored" not in [alarm.kind for alarm in seen_by_kim]
        operator = centre.client(centre.new_token("operator"))
        assert (
            operator.refusal("AlarmService.AcknowledgeAlarm", alarm_id=alarm.alarm_id)[0]
            == StatusCode.PERMISSION_DENIED
        )
        centre.cli.run("alarm", "ack", f"/{alarm.alarm_id}")
        assert not centre.open_alarms("backup_restored")

        site.set_mode("CLOSED_LOOP")
        site.call("OptimizerService.ClaimAdvice", advice_id=site.next_move().advice_id)


@pytest.mark.parametrize("way", ["as documented", "over the file", "the whole directory"])
def test_up(whole, tmp_path, pb, way):
    story = Story(whole, pb)
    data, backup = whole.directory / "data", tmp_path / "backup"
    whole.stop()
    shutil.copytree(data, backup)
    whole.start()
    story.assert_unnoticed()
    story.go_on_after_the_backup()
    whole.stop()

    if way == "the whole directory":
        shutil.rmtree(data)
        shutil.copytree(backup, data)
    else:
        if way == "as documented":
            (data / "vocfleet.db").unlink()
        shutil.copyfile(backup / "vocfleet.db", data / "vocfleet.db")
    whole.start()
    story.assert_noticed()


@pytest.mark.parametrize("services", ["running", "stopped"])
def test_a_dump(distributed, tmp_path, pb, services):
    story = Story(distributed, pb)
    distributed.postgres.tool("pg_dump", "--format=custom", "--file", tmp_path / "dump", distributed.database_url)
    story.assert_unnoticed()
    story.go_on_after_the_backup()
    if services == "stopped":
        distributed.stop()
    distributed.restore_postgres(tmp_path / "dump")
    if services == "stopped":
        distributed.restart()
    story.assert_noticed()


def test_a_failover_is_no_restore_but_a_copy_from_before_it_is(vocfleet, redis, tmp_path, pb):
    postgres = Postgres()
    centre = Distributed(vocfleet, tmp_path, postgres, redis)
    data, copy = postgres.directory / "data", postgres.directory / "copy"

    def start_new_timeline():
        """As a promoted standby does, and a point-in-time restore."""
        (data / "standby.signal").touch()
        postgres.start()
        postgres.sql(postgres.url(), "SELECT pg_promote()")

    try:
        story = Story(centre, pb)
        postgres.stop()
        subprocess.run(["cp", "-a", data, copy], check=True)
        start_new_timeline()
        timeline = "SELECT value FROM database_identity WHERE name = 'timeline'"
        eventually(lambda: centre.sql(timeline) == [["00000002"]])
        eventually(lambda: centre.probe("optimizer", "/readyz")[0] == centre.probe("hub", "/readyz")[0] == 200)
        story.assert_unnoticed()

        story.go_on_after_the_backup()
        centre.stop()
        postgres.stop()
        shutil.rmtree(data)
        copy.rename(data)
        start_new_timeline()
        centre.restart()
        story.assert_noticed()
    finally:
        centre.stop()
        postgres.close()
