"""A centre that a release left in mid-work opens whole, and goes on as that release would have."""

import contextlib
import json

import grpc
import pytest
from support.program import eventually
from support.released import RELEASES, unpack
from support.released.centre import KINDS, ReleasedCentre
from support.stack import rows

pytestmark = [
    pytest.mark.parametrize("kind", KINDS),
    pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name),
]


@pytest.fixture
def old(release, kind, tmp_path, postgres):
    centre = ReleasedCentre(release, kind, tmp_path / "centre", postgres)
    yield centre
    centre.close()


@pytest.fixture
def files(release, tmp_path):
    unpack(release / "files.tar.xz", tmp_path / "files")
    return tmp_path / "files"


def test_it_opens_whole_and_goes_on(old, vocfleet, files):
    open_and_go_on(old, vocfleet, files)


def test_a_later_migration_may_add_a_column_to_any_table(old, vocfleet, files):
    """As after a rollback, or beside a newer replica in a rolling upgrade."""
    for table in old.database.tables():
        old.database.sql(f"ALTER TABLE {table} ADD COLUMN from_a_later_release TEXT")
    open_and_go_on(old, vocfleet, files)


def open_and_go_on(old, vocfleet, files):
    waiting = {(site_id, int(number)) for site_id, number in old.database.sql("SELECT site_id, alarm_id FROM notices")}
    old.start(vocfleet)
    await_the_releases_answers(old, "caught_up")
    assert differences(old, "stored") == []
    check_heads(old)
    check_tokens(old)
    eventually(lambda: waiting <= notified(old))

    old.go_on()
    await_the_releases_answers(old, "gone_on")
    check_the_loop_is_closed(old)
    make_the_usual_writes(old, files)
    check_heads(old)
    assert old.complaints() == []


def differences(old, phase):
    found = [question.difference(old.ask(question)) for question in old.questions(phase)]
    return [difference for difference in found if difference]


def await_the_releases_answers(old, phase):
    # The assertions below say more than a timeout does.
    with contextlib.suppress(AssertionError):
        eventually(lambda: old.complaints() or not differences(old, phase))
    assert old.complaints() == []
    assert differences(old, phase) == []


def check_heads(old):
    for site_id, head in old.record["heads"].items():
        old.cli.run("verify", "--site", site_id, "--head", head)


def check_tokens(old):
    assert old.callers() == old.record["callers"]
    for secret in old.record["ended_tokens"].values():
        assert refusal(old.client(secret), "AccessService.GetCaller") == grpc.StatusCode.UNAUTHENTICATED
    mills_viewer = old.client(old.record["tokens"]["viewer"])
    mills_viewer.call("SiteService.GetSite", site_id="mill")
    assert refusal(mills_viewer, "SiteService.GetSite", site_id="north") == grpc.StatusCode.PERMISSION_DENIED


def refusal(client, method, **fields):
    with pytest.raises(grpc.RpcError) as refused:
        client.call(method, **fields)
    return refused.value.code()


def notified(old):
    return {(alarm["site_id"], alarm["alarm_id"]) for message in old.webhook.received for alarm in message["alarms"]}


def check_the_loop_is_closed(old):
    scada = old.client(old.record["tokens"]["scada"])
    move = scada.call("RecordService.ListAdvice", query={"site_id": "north"})["advice"][-1]
    assert move["verdict"] == "VERDICT_MOVE"
    assert move["mode"] == "PLANT_MODE_CLOSED_LOOP"
    about = {"site_id": "north", "advice_id": move["advice_id"]}
    scada.call("OptimizerService.ClaimAdvice", **about)
    scada.call("OptimizerService.ReportAdvice", applied=True, read_back=move["setpoints"], **about)


def make_the_usual_writes(old, files):
    def run(command, *more):
        return old.cli.run(*command.split(), *more)

    description = old.admin.call("SiteService.GetSite", site_id="mill")["description"]
    old.admin.call("SiteService.ApplySite", description='name = "The mill"\n' + description)
    old.admin.call("SiteService.ApplySite", description='id = "newcomer"')
    assert "The mill" in run("site list") and "newcomer" in run("site list")

    secret = run("token create newcomer --role viewer").strip()
    assert old.client(secret).call("AccessService.GetCaller")["token"]["holder"] == "newcomer"

    run("calibration maintenance begin --site north")
    assert "maintenance" in run("site events north")

    model_id = run("model upload --site mill --activate", files / "filter-cold-start.model").strip()
    eventually(lambda: model_id in run("export verdicts --site mill"))

    # The second visit is learnt from together with the release's copy of the first.
    visit = json.loads(run("calibration visit --site north --reference ppm --json", files / "second-visit.csv"))
    assert visit["visits"] == 2

    recipient_id = run("alarm recipient add --site mill", f"http://{old.webhook.address}/mill").strip()
    run("alarm recipient test", recipient_id)
    assert "/mill" in [message["path"] for message in old.webhook.received]

    alarm = old.admin.call("AlarmService.ListAlarms", site_id="north", filter="ALARM_FILTER_UNACKNOWLEDGED")["alarms"][
        0
    ]
    run(f"alarm ack north/{alarm['alarm_id']} --note", "seen after the upgrade")
    assert "seen after the upgrade" in run("alarm list --all --site north")

    # A measurement in that month was recorded after its report, so the new figures differ from the stored ones.
    (issued,) = rows(run("report list --site north"))
    run("report issue --site north --month", issued["month"])
    assert [report["revision"] for report in rows(run("report list --site north"))] == ["2", "1"]
