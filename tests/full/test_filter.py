"""Filter life: the paper's tree against scikit-learn's, and a bed's life in service."""

import io
import json
import math

import numpy as np
import pandas as pd
import pytest
from grpc import StatusCode
from sklearn.tree import DecisionTreeClassifier
from support.program import eventually

WEEK = pd.Timedelta(days=7)
DESCRIBED = "carbon_kg = 1200\nusual_inlet = 160\nairflow = 6000"


def table(text):
    exact = {"outlet": float, "inlet": float}
    return pd.read_csv(io.StringIO(text), parse_dates=["time"], converters=exact)


def stamp(time):
    return {"seconds": int(time.timestamp())}


@pytest.fixture(scope="module")
def files(data):
    return [data / f"simulated/campaign-{number}.csv" for number in (1, 2, 3)]


@pytest.fixture(scope="module")
def campaigns(files):
    return [table(file.read_text()) for file in files]


@pytest.fixture(scope="module")
def model(vocfleet, files, tmp_path_factory):
    path = tmp_path_factory.mktemp("filter") / "bed.model"
    vocfleet.run("filter", "train", *files[:2], "--target", 70, "-o", path)
    return path


class Shop:
    """A site whose analysers pass their channels through as readings."""

    def __init__(self, centre, site, bed="", outlet="", inlet=False):
        self.centre, self.site, self.sent = centre, site, 0
        self.channels = ["outlet", "running"] + ["inlet"] * inlet
        before = '[[point]]\nid = "duct"\nside = "inlet"\nanalyser = "inlet"\n' * inlet
        points = f'[[point]]\nid = "stack"\nanalyser = "outlet"\n{outlet}\n{before}'
        bed += '\ninlet = "duct"' * inlet
        centre.apply(f'id = "{site}"\n[[gateway]]\nid = "box"\n{points}[[bed]]\nid = "main"\noutlet = "stack"\n{bed}')

    def run(self, *arguments):
        return self.centre.cli.run(*arguments, "--site", self.site)

    def change(self, time, *flags):
        self.run("filter", "change", "--time", time.isoformat(), *flags)

    def send(self, rows):
        """Gives the status once the rows' last hour has begun."""
        scans = [
            {"time": stamp(time), "values": values}
            for time, values in zip(rows.time, rows[self.channels].values, strict=True)
        ]
        for at in range(0, len(scans), 1000):
            run = {"epoch": 1, "first_sequence": self.sent + at, "channels": self.channels, "scans": scans[at:][:1000]}
            self.centre.client().call("IngestService.PushScans", site_id=self.site, run=run)
        self.sent += len(scans)
        return self.status(lambda status: status.time.seconds == scans[-1]["time"]["seconds"])

    def status(self, holds):
        def listed():
            filters = self.centre.client().call("FilterService.ListFilters").filters
            return next((one.status for one in filters if one.site_id == self.site and holds(one.status)), None)

        return eventually(listed)

    def alarms(self):
        return [
            alarm.message for alarm in self.centre.client().call("AlarmService.ListAlarms", site_id=self.site).alarms
        ]


def answer(row):
    return [bool(row.replace), row.remaining_hours, row.remaining_low, row.remaining_high]


def answers(text):
    cells = [line.split(",") for line in text.splitlines()[1:]]
    return [[row[1] == "1", *map(float, row[2:5])] for row in cells]


# A whole number as the cost would make some splits tie exactly, and either may be taken.
@pytest.mark.parametrize(("target", "late_cost"), [(70, 1), (60, 3.7)])
def test_the_papers_tree_is_scikit_learns(vocfleet, files, campaigns, tmp_path, target, late_cost):
    flags = ["--target", target, "--late-cost", late_cost, "--method", "paper", "--json", "-o", tmp_path / "m"]
    summary = json.loads(vocfleet.run("filter", "train", *files[:2], *flags))
    loaded = [rows[rows.inlet > 19] for rows in campaigns[:2]]
    labels = [rows.time >= check["breakthrough"] for rows, check in zip(loaded, summary["campaigns"], strict=True)]
    for rows, label in zip(loaded, labels, strict=True):
        assert (label == (rows.true_efficiency < target / 100)).mean() > 0.97

    tree = DecisionTreeClassifier(max_depth=5, class_weight={False: 1, True: late_cost})
    tree.fit(pd.concat(loaded)[["outlet"]], np.concatenate(labels))
    ours = table(vocfleet.run("filter", "assess", tmp_path / "m", files[2]))
    assert list(ours["replace"] == 1) == list(tree.predict(campaigns[2][["outlet"]]))


def test_a_campaign_in_service_from_change_to_change(centre, model, files, campaigns):
    shop, rows = Shop(centre, "north"), campaigns[2]
    expected = answers(centre.cli.run("filter", "assess", model, files[2], "--outlet-only"))
    shop.change(rows.time[0], "--by", "the fitter")
    assert "no model" in shop.send(rows[:700]).reason

    # A model that comes late, and a restart, change nothing.
    shop.run("model", "upload", model, "--activate")
    assert answer(shop.send(rows[700:1500])) == expected[1499]
    name = "up" if "up" in centre.processes else "filter-lifecycle"
    centre.stop(name)
    centre.start() if name == "up" else centre.start(name)
    ordering = shop.send(rows[1500:2800])
    assert ordering.order_carbon and not ordering.replace
    assert shop.send(rows[2800:3800]).replace
    streamed = eventually(lambda: (said := centre.client().records("FilterStatus", "north"))[-1].replace and said)
    by_time = {int(time.timestamp()): row for time, row in zip(rows.time, expected, strict=True)}
    with_model = [status for status in streamed if status.model_id]
    assert len(with_model) > 2000 and all(answer(status) == by_time[status.time.seconds] for status in with_model)
    eventually(lambda: {"Order", "Replace"} <= {message.split()[0] for message in shop.alarms()})

    asked = [{"time": stamp(row.time), "outlet": row.outlet, "running": bool(row.running)} for row in rows.itertuples()]
    called = centre.client().call("FilterService.AssessCampaign", site_id="north", rows=asked)
    assert [answer(row) for row in called.rows] == expected

    shop.run("filter", "clear", "--reason", "a test spray")
    shop.status(lambda status: not status.replace)
    assert shop.send(rows[3800:]).replace

    # The carbon is changed, and nobody says so until asked.
    fresh = campaigns[1][:500].assign(time=lambda rows: rows.time + 5 * WEEK)
    suspected = shop.send(fresh).suspected_change_time.seconds
    assert abs(suspected - fresh.time[0].timestamp()) < 86400
    eventually(lambda: any(message.startswith("Was the carbon") for message in shop.alarms()))
    shop.change(fresh.time[0])
    renewed = shop.status(lambda status: not status.replace)
    assert answer(renewed) == answers(centre.cli.run("filter", "assess", model, files[1], "--outlet-only"))[499]
    assert not renewed.order_carbon and not renewed.HasField("suspected_change_time") and renewed.campaigns_learnt == 2
    curve = table(shop.run("filter", "curve"))
    assert curve[curve.kind == "estimate"].efficiency.min() > 90 and curve.efficiency.iloc[-1] < 70

    shop.run("filter", "undo", "--reason", "it was the other bed")
    shop.status(lambda status: status.replace and status.HasField("suspected_change_time"))
    shop.run("filter", "deny")
    shop.status(lambda status: status.replace and not status.HasField("suspected_change_time"))
    events = centre.client().call("SiteService.ListEvents", site_id="north").events
    assert all(any(words in event.summary for event in events) for words in ("the fitter", "a test spray", "other bed"))


def test_measured_campaigns_teach_their_bed_and_its_group(whole, campaigns):
    rows, end = campaigns[1], campaigns[1].time[0] + 4 * WEEK
    alone = Shop(whole, "alone", DESCRIBED.replace("1200", "3000"))
    alone.change(end)
    untaught = alone.status(lambda status: status.HasField("due_time"))

    logged, sampled = (
        Shop(whole, "logged", DESCRIBED.replace("1200", "3000"), inlet=True),
        Shop(whole, "sampled", DESCRIBED),
    )
    for shop in (logged, sampled):
        shop.change(rows.time[0])
        assert shop.send(rows).campaigns_learnt == 0
    sampled.change(end)
    assert sampled.status(lambda status: not status.replace).campaigns_learnt == 0
    sampled.run("filter", "measure", 100 * rows.true_efficiency[2230], "--time", rows.time[2230].isoformat())
    logged.change(end)
    life = (rows.time[(rows.true_efficiency < 0.7).idxmax()] - rows.time[0]) / pd.Timedelta(hours=1)
    for shop in (logged, sampled):
        assert shop.status(lambda status: status.campaigns_learnt == 1).remaining_hours == pytest.approx(life, rel=0.25)

    newcomer = Shop(whole, "newcomer", DESCRIBED.replace("1200", "3000"))
    newcomer.change(end)
    assert newcomer.status(lambda status: status.HasField("due_time")).remaining_hours < 0.9 * untaught.remaining_hours
    listed = table(whole.cli.run("filter", "list"))
    assert len(listed) == 4 and listed.due.is_monotonic_increasing and listed.site.iloc[-1] == "alone"
    first = whole.client().call("FilterService.ListFilters", page_size=3)
    rest = whole.client().call("FilterService.ListFilters", page_token=first.next_page_token)
    assert [one.site_id for one in [*first.filters, *rest.filters]] == list(listed.site)
    own = whole.client(whole.new_token("viewer", "alone")).call("FilterService.ListFilters").filters
    assert [one.site_id for one in own] == ["alone"]


def test_a_limit_sets_the_date_and_bad_readings_hold_it(whole, pb, model, campaigns):
    shop, rows = Shop(whole, "north", outlet="[[point.limit]]\nvalue = 45"), campaigns[2]
    shop.run("model", "upload", model, "--activate")
    before = shop.send(rows[:1009])
    assert before.due_cause == pb.DUE_CAUSE_LIMIT and "no filter change is recorded" in before.reason
    held = shop.send(rows[1009:1300].assign(outlet=math.nan))
    assert "held while the outlet's readings are bad" in held.reason and held.quality == pb.QUALITY_UNCERTAIN
    assert held.due_time.seconds == pytest.approx(before.due_time.seconds, abs=60)
    assert "held" not in shop.send(rows[1300:1400]).reason


def test_a_bed_without_a_forecast_is_not_called_good_and_leaves_with_its_description(distributed, campaigns):
    shop = Shop(distributed, "north")
    unset_clock = campaigns[2][:13].assign(time=lambda rows: rows.time - (rows.time[0] - pd.Timestamp(0, tz="UTC")))
    shop.send(pd.concat([unset_clock, campaigns[2][:13]]))
    assert distributed.sql("SELECT count(*), min(time) > 1e15 FROM filter_hours") == [["2", "t"]]
    eventually(lambda: ",hours left,unknown" in distributed.cli.run("status"))
    assert table(shop.run("export", "verdicts"))["replace"].isna().all()
    distributed.apply('id = "north"')
    eventually(lambda: not distributed.sql("SELECT 1 FROM filter_status"))


def test_bad_filter_calls_name_their_cause(whole):
    Shop(whole, "north")
    row, invalid = {"time": {"seconds": 1_700_000_000}, "outlet": 1}, StatusCode.INVALID_ARGUMENT
    for method, fields, code, cause in [
        ("AssessCampaign", {}, invalid, "no rows"),
        ("AssessCampaign", {"rows": [row | {"outlet": math.nan}]}, invalid, "rows[0].outlet"),
        ("AssessCampaign", {"rows": [row]}, StatusCode.FAILED_PRECONDITION, "no model"),
        ("GetFilterCurve", {"bed_id": "spare"}, StatusCode.NOT_FOUND, "it has main"),
        ("RecordFilterChange", {"time": {"seconds": 9_000_000_000}}, invalid, "future"),
        ("RecordFilterChange", {"carbon_kg": math.nan}, invalid, "carbon_kg"),
        ("RecordEfficiency", {}, invalid, "missing"),
        ("RecordEfficiency", {"efficiency": 0.85}, invalid, "percentage"),
        ("UndoFilterEvent", {}, StatusCode.NOT_FOUND, "no filter change"),
        ("ClearVerdict", {"reason": " "}, invalid, "reason"),
        ("ClearVerdict", {"reason": "why not"}, StatusCode.FAILED_PRECONDITION, "to clear"),
        ("DenyFilterChange", {}, StatusCode.FAILED_PRECONDITION, "no suspected change"),
    ]:
        found, message = whole.client().refusal(f"FilterService.{method}", site_id="north", **fields)
        assert found == code and cause in message, (method, found, message)
