"""A site that fails is set aside alone, and once mended ends up with what an untroubled twin has."""

import time
import urllib.parse
import urllib.request

from grpc import StatusCode
from support.centre import Distributed
from support.plain_site import PlainSite, plant_values
from support.program import eventually

HOUR = 3600
STEP = 20
#: Each is written by another stage.
TABLES = ["filter_hours", "plant_records", "minute_averages", "scans_chunks"]


class Twins:
    """Two sites of one shard that get the same scans."""

    def __init__(self, centre):
        centre.expects_failures = True
        self.centre = centre
        self.frail, self.hale = PlainSite(centre, "frail"), PlainSite(centre, "hale")
        assert centre.sql("SELECT count(*) FROM journal_heads WHERE position > 0") == [["1"]]
        self.start = self.time = int(time.time()) // HOUR * HOUR - 12 * HOUR

    def push(self, hours):
        for site in [self.frail, self.hale]:
            site.push(range(self.time, self.time + hours * HOUR, STEP))
        self.time += hours * HOUR

    def alarm(self, *words):
        """Waits for the frail site's alarm to say these words."""
        alarms = self.centre.open_alarms
        [alarm] = eventually(lambda: [a for a in alarms("site_set_aside") if all(word in a.message for word in words)])
        assert alarm.site_id == "frail"
        return alarm

    def results(self, site):
        found = {kind: self.centre.cli.run("export", kind, "--site", site.id) for kind in ["scans", "readings"]}
        verdicts = site.client.records("FilterStatus", site.id)
        found["verdicts"] = [(status.time.seconds, status.remaining_hours) for status in verdicts]
        span = {"start_time": {"seconds": self.start}, "end_time": {"seconds": self.time - HOUR}}
        averages = site.call("HistorianService.ListAverages", period="PERIOD_MINUTE", **span).averages
        found["minutes"] = [(average.start_time.seconds, average.mean, average.values) for average in averages]
        alarms = site.call("AlarmService.ListAlarms", filter="ALARM_FILTER_ALL").alarms
        found["alarms"] = [(a.raise_time.seconds, a.clear_time.seconds) for a in alarms if a.kind == "limit_exceeded"]
        found["records"] = self.centre.sql(f"SELECT time FROM plant_records WHERE site_id = '{site.id}' ORDER BY time")
        return {name: value.replace(site.id, "") if isinstance(value, str) else value for name, value in found.items()}

    def assert_hale_site_goes_on(self, pb):
        self.push(1)
        self.hale.wait_for_readings()
        assert self.hale.set_mode("OFF").mode == pb.PLANT_MODE_OFF

    def assert_caught_up(self):
        eventually(lambda: not self.centre.open_alarms("site_set_aside"))
        self.push(1)
        self.frail.wait_for_readings()
        try:
            eventually(lambda: self.results(self.frail) == self.results(self.hale))
        finally:
            expected = self.results(self.hale)
            assert self.results(self.frail) == expected and all(expected.values())
        self.centre.cli.run("verify", "--site", "frail")


def refuse_rows(centre, table):
    """Has the database refuse the frail site's rows of a table. Gives the statement that ends this."""
    if isinstance(centre, Distributed):
        refuse = "$$ BEGIN RAISE EXCEPTION 'no_room'; END $$"
        centre.sql(f"CREATE OR REPLACE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS {refuse}")
        when = "FOR EACH ROW WHEN (NEW.site_id = 'frail') EXECUTE FUNCTION refuse()"
        centre.sql(f"CREATE TRIGGER no_room BEFORE INSERT ON {table} {when}")
        return f"DROP TRIGGER no_room ON {table}"
    when = "WHEN NEW.site_id = 'frail' BEGIN SELECT RAISE(ABORT, 'no_room'); END"
    centre.sql(f"CREATE TRIGGER no_room_{table} BEFORE INSERT ON {table} {when}")
    return f"DROP TRIGGER no_room_{table}"


def test_rows_that_the_database_refuses(centre, pb):
    twins = Twins(centre)
    twins.push(2)
    twins.frail.wait_for_readings()
    mends = [refuse_rows(centre, table) for table in TABLES]
    twins.push(2)
    twins.alarm("no_room", "filter-lifecycle", "optimizer", "averages")
    # The archive writes once a minute, or as it stops.
    centre.stop()
    centre.restart()
    twins.assert_hale_site_goes_on(pb)
    assert twins.frail.client.refusal("HistorianService.IssueReport", scope={"site_id": "frail"})[1].count("set aside")
    code, message = twins.frail.client.refusal("OptimizerService.SetPlantMode", site_id="frail", mode="PLANT_MODE_OFF")
    assert code == StatusCode.FAILED_PRECONDITION and "the switch is recorded" in message

    mends.append(refuse_rows(centre, "stage_states"))
    twins.push(1)
    assert twins.alarm("calibration").severity == pb.SEVERITY_CRITICAL
    eventually(lambda: "rotor" in twins.frail.call("LiveService.GetSiteStatus").status.stale_ids)
    assert ",incomplete," in centre.cli.run("report", "get", "--site", "frail")
    twins.assert_hale_site_goes_on(pb)
    for mend in mends:
        centre.sql(mend)
    twins.assert_caught_up()
    assert twins.frail.call("OptimizerService.GetPlantStatus").status.mode == pb.PLANT_MODE_OFF


def damaged_while_stopped(centre, damage):
    twins = Twins(centre)
    twins.push(2)
    twins.frail.wait_for_readings()
    centre.stop()
    centre.sql(f"{damage} WHERE site_id = 'frail'")
    centre.restart()
    return twins


def test_states_from_a_later_release(centre, pb):
    twins = damaged_while_stopped(centre, "UPDATE stage_states SET version = version + 100")
    twins.alarm("from a later release", "calibration", "uplinks", "archive-scans")
    twins.assert_hale_site_goes_on(pb)
    assert "hale" in centre.cli.run("status")
    centre.sql("UPDATE stage_states SET version = version - 100 WHERE site_id = 'frail'")
    twins.assert_caught_up()


def test_a_description_that_cannot_be_read(whole, pb):
    twins = damaged_while_stopped(whole, "UPDATE site_revisions SET description = 'id = '")
    twins.alarm("must be applied anew", "calibration", "archive-scans")
    assert "frail" in whole.cli.run("site", "list") and "hale" in whole.cli.run("status")
    assert twins.hale.set_mode("OFF").mode == pb.PLANT_MODE_OFF
    code, message = twins.frail.client.refusal("IngestService.PushScans", site_id="frail")
    assert code == StatusCode.FAILED_PRECONDITION and "must be applied anew" in message

    console = urllib.request.build_opener(urllib.request.HTTPCookieProcessor())
    form = urllib.parse.urlencode({"token": whole.token}).encode()
    console.open(urllib.request.Request(f"{whole.url}/sign-in", form, {"origin": whole.url}))
    assert "<textarea" in console.open(f"{whole.url}/sites/frail/setup").read().decode()

    whole.apply(twins.frail.description)
    eventually(lambda: not whole.open_alarms("site_set_aside"))
    twins.push(1)
    twins.frail.wait_for_readings()


def test_a_plant_whose_model_is_damaged_is_not_moved_until_it_is_uploaded_again(whole, pb):
    whole.expects_failures = True
    site = PlainSite(whole, "frail")
    site.train()
    model_id = site.set_mode("CLOSED_LOOP").model_id
    move = site.next_move()
    file = site.call("ModelService.GetModel", model_id=model_id).file
    whole.stop()
    whole.sql("UPDATE model_files SET file = substr(file, 1, 100)")
    whole.restart()
    site.call("IngestService.PushPlantState", states=[{"values": plant_values(9, 10)}])
    assert "upload its file again" in eventually(lambda: whole.open_alarms("site_set_aside"))[0].message
    assert (
        "set aside" in site.client.refusal("OptimizerService.ClaimAdvice", site_id="frail", advice_id=move.advice_id)[1]
    )
    assert site.client.refusal("ModelService.GetModel", site_id="frail", model_id=model_id)[0] == StatusCode.DATA_LOSS

    site.call("ModelService.UploadModel", file=file)
    eventually(lambda: not whole.open_alarms("site_set_aside"))
    assert site.set_mode("CLOSED_LOOP").mode == pb.PLANT_MODE_CLOSED_LOOP
    site.call("OptimizerService.ClaimAdvice", advice_id=site.next_move().advice_id)


def test_an_admin_can_give_up_states_that_are_beyond_mending(whole):
    twins = damaged_while_stopped(whole, "UPDATE stage_states SET state = x'ffffffffffffffffffffff'")
    assert "not set aside" in whole.cli.attempt("site", "resume", "hale").stderr
    twins.push(1)
    twins.alarm("damaged")

    whole.cli.run("site", "resume", "frail")
    eventually(lambda: not whole.open_alarms("site_set_aside"))
    twins.push(1)
    twins.frail.wait_for_readings()
    assert "cannot be used" in whole.cli.run("site", "events", "frail")
    whole.stop()
    whole.restart()
    whole.cli.run("verify", "--site", "frail")
    twice = "SELECT 1 FROM hour_averages GROUP BY site_id, start_time, revision HAVING count(*) > 1"
    assert not whole.sql(twice)


def test_a_stored_description_is_not_checked_again(centre):
    """An earlier release took this one. Its absurd airflow may cost the site its masses, and nothing else."""
    twins = Twins(centre)
    centre.stop()
    absurd = "replace(description, 'airflow = 6000', 'airflow = 1e308')"
    centre.sql(f"UPDATE site_revisions SET description = {absurd} WHERE site_id = 'frail'")
    centre.restart()
    twins.push(3)
    twins.frail.wait_for_readings()
    eventually(lambda: len(twins.frail.call("HistorianService.ListAverages").averages) >= 2)
    problems = twins.frail.call("HistorianService.VerifyRecords").problems
    assert set(problems) <= {"site_revisions: description 1 of frail was changed"}
