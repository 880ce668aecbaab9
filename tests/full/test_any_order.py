"""One month gives the same record however its scans and events arrive, and the same as the file commands."""

import contextlib
import io
import itertools

import numpy as np
import pandas as pd
import pytest
from support.centre import SERVICES, Distributed, Whole
from support.clock import Clock
from support.program import eventually
from support.stack import rows as table_rows
from support.story import CHANNELS, CHECK_SCANS, DAY, END, MONTH, START, STEP, UNDATED, Story, description

POINTS = ["stack", "duct"]
#: The last periods are stored only after a wait for more readings.
MONTH_END = END - 6 * 3600


def stamp(seconds):
    return {"seconds": int(seconds)}


def iso(seconds):
    return pd.Timestamp(seconds, unit="s", tz="UTC").isoformat()


class InOrder:
    """Each scan and each event at its own time."""

    def __init__(self, centre, story, models, seed):
        self.centre, self.story, self.id = centre, story, type(self).__name__.lower()
        self.random = np.random.default_rng(seed)
        self.client = centre.client()
        self.sent_until, self.epochs, self.owed = START - DAY, itertools.count(1), []
        centre.apply(description(self.id))
        self.upload(models["first"])
        self.upload(models["bed"])
        self.second_model = models["second"]

    def upload(self, model):
        subject = ["--bed", "main"] if model.stem == "bed" else ["--point", "stack"]
        self.centre.cli.run("model", "upload", model, "--site", self.id, *subject, "--activate")

    def call(self, method, **fields):
        return self.client.call(method, site_id=self.id, **fields)

    def push(self, gateway, rows):
        """Each piece is an epoch of its own, as after a restart."""
        scans = [{"time": stamp(row[0]), "values": row[1:]} for row in rows]
        run = {"gateway_id": gateway, "epoch": next(self.epochs), "channels": CHANNELS[gateway], "scans": scans}
        self.call("IngestService.PushScans", run=run)

    def pieces(self, until):
        """Those not yet taken, by their first time."""
        pieces = []
        for gateway, rows in self.story.scans.items():
            rows = rows[(rows[:, 0] >= self.sent_until) & (rows[:, 0] < until)]
            cuts = np.cumsum(self.random.integers(1, 900, len(rows)))
            pieces += [(gateway, piece) for piece in np.split(rows, cuts[cuts < len(rows)]) if len(piece)]
        self.sent_until = until
        return sorted(pieces, key=lambda piece: piece[1][0, 0])

    def send(self, until):
        for piece in self.pieces(until):
            self.push(*piece)

    def meet(self, act):
        self.do(act)

    def finish(self):
        self.send(END)
        for act in reversed(self.owed):
            self.do(act)

    def do(self, act):
        time, details = stamp(act.time), act.details
        if act.kind == "change":
            self.call("FilterService.RecordFilterChange", time=time)
        elif act.kind == "spot":
            self.call("FilterService.RecordEfficiency", time=time, **details)
        elif act.kind == "swap":
            self.call("CalibrationService.ReplaceModule", point_id="stack", time=time, **details)
        elif act.kind == "check":
            span = {"start_time": stamp(act.time - CHECK_SCANS * STEP), "end_time": time}
            self.call("CalibrationService.RecordCheck", point_id="stack", concentration=details["gas"], **span)
        elif act.kind == "declare":
            self.call("CalibrationService.SetMaintenance", point_id="duct", active=True, duration=details)
        elif act.kind == "activate":
            self.upload(self.second_model)
        elif act.kind == "revise":
            self.centre.apply(description(self.id, **details))
        else:
            self.correct(act.kind, act.time - details["seconds"], act.time)

    def correct(self, kind, start, end):
        kind = {"exclude": "CORRECTION_KIND_EXCLUDE", "maintain": "CORRECTION_KIND_MAINTENANCE"}[kind]
        span = {"start_time": stamp(start), "end_time": stamp(end)}
        return self.call("CorrectionService.Correct", point_id="stack", kind=kind, reason="a loose hose", **span).event


class Late(InOrder):
    """All scans after the month, and then the events, last first. One is a mistake, and is taken back."""

    def send(self, until):
        if until == END:
            super().send(until)

    def meet(self, act):
        self.do(act) if act.kind in UNDATED else self.owed.append(act)

    def finish(self):
        super().finish()
        mistake = self.correct("exclude", START + 3 * DAY, START + 14 * DAY)
        self.call("CorrectionService.UndoCorrection", event_id=mistake.event_id, reason="the wrong site")


class Shuffled(InOrder):
    """Each gateway's pieces in any order, and half of them held back each time."""

    held = ()

    def send(self, until):
        pieces = [*self.held, *self.pieces(until)]
        pieces = [pieces[index] for index in self.random.permutation(len(pieces))]
        kept = 0 if until == END else len(pieces) // 2
        self.held = pieces[:kept]
        for piece in pieces[kept:]:
            self.push(*piece)

    def meet(self, act):
        self.owed.append(act) if act.kind == "check" else self.do(act)


class Twice(InOrder):
    """Each piece twice, the first time often with wrong values."""

    def send(self, until):
        pieces = self.pieces(until)
        for gateway, rows in pieces:
            self.push(gateway, np.c_[rows[:, 0], rows[:, 1:] * self.random.choice([1, 1, 1.7])])
        for piece in pieces:
            self.push(*piece)


class Strays(InOrder):
    """With scans from a clock that was never set, and from one that is years ahead."""

    def send(self, until):
        for gateway, rows in self.pieces(until):
            if self.random.random() < 0.3:
                time = self.random.choice([1000, END + 3000 * DAY]) + self.random.integers(DAY)
                rows = np.insert(rows, self.random.integers(len(rows)), np.r_[time, rows[0, 1:] * 3], axis=0)
            self.push(gateway, rows)


def record_of(site):
    """All that must be the same, as texts whose numbers are exact."""
    record = {}
    for point in POINTS:
        readings = site.client.records("Readings", site.id, subject_id=point)
        record[f"readings of {point}"] = [str(reading) for reading in readings]
        for period in ["MINUTE", "HOUR", "DAY"]:
            asked = {"point_id": point, "period": f"PERIOD_{period}", "start_time": stamp(START - DAY)}
            found, token = [], None
            while token != "":
                page = site.call("HistorianService.ListAverages", **asked, end_time=stamp(MONTH_END), page_token=token)
                found, token = found + list(page.averages), page.next_page_token
            for average in found:
                average.ClearField("revision")
                average.ClearField("reason")
            record[f"{period} of {point}"] = [str(average) for average in found]
    curve = site.call("FilterService.GetFilterCurve")
    record["filter"] = str(curve).splitlines()
    record["live filter"] = [str(status) for status in site.call("LiveService.GetSiteStatus").status.filters]
    return record


def first_difference(record, expected):
    for name, rows in expected.items():
        for own, theirs in itertools.zip_longest(record[name], rows):
            if own != theirs:
                return f"{name}:\n{own}\nin place of\n{theirs}"
    return None


def is_settled(site):
    # The last outlet waits a while for a later inlet. A status is about the first reading in five minutes.
    times = site.story.scans["box"][:, 0]
    last_status = times[times // 300 == times[-1] // 300][0]
    has_last_status = site.call("FilterService.GetFilterCurve").status.time.seconds == last_status
    return has_last_status and not site.call("CorrectionService.ListCorrections").pending


def report_of(site, directory):
    path = directory / f"{site.id}.csv"
    site.centre.cli.run("report", "issue", "--site", site.id, "--month", MONTH, "-o", path)
    # These say who recorded what, and when.
    logbook = {"report", "event", "filter", "correction"}
    return [str(row).replace(site.id, "") for row in table_rows(path.read_text()) if row["section"] not in logbook]


def live_through(centre, clock, story, models, seed, between=lambda: None):
    sites = [way(centre, story, models, seed) for way in (InOrder, Late, Shuffled, Twice, Strays)]
    for act in story.acts:
        # Scans may be a few minutes ahead of the centre's clock, so it never has to go back.
        clock.set(act.time - STEP)
        for site in sites:
            site.send(act.time)
        between()
        clock.set(act.time + 1)
        for site in sites:
            site.meet(act)
    clock.set(END + DAY)
    for site in sites:
        site.finish()
        between()
    return sites


def assert_all_the_same(sites, directory):
    reports = [report_of(site, directory) for site in sites]
    eventually(lambda: all(map(is_settled, sites)))
    expected = record_of(sites[0])
    for site, report in zip(sites[1:], reports[1:], strict=True):
        # A service that was killed may still be catching up. The assertion says more than a timeout does.
        with contextlib.suppress(AssertionError):
            eventually(lambda site=site: record_of(site) == expected, 60)
        assert not (difference := first_difference(record_of(site), expected)), f"{site.id}, {difference}"
        assert not (difference := first_difference({"report": report}, {"report": reports[0]})), difference
    story = sites[0].story
    assert [len(expected[f"readings of {point}"]) for point in POINTS] == [len(rows) for rows in story.scans.values()]
    assert len(expected["HOUR of stack"]) > 31 * 24 - 10 and len(expected["filter"]) > 1000


def assert_equal_to_the_file_commands(site, models, directory):
    cli, story = site.centre.cli, site.story
    readings = site.client.records("Readings", site.id, subject_id="stack")

    # The file command has one model.
    scans = pd.DataFrame(story.scans["box"], columns=["time", *CHANNELS["box"]])
    scans = scans[scans.time < story.model_change]
    scans.assign(time=scans.time.map(iso)).to_csv(directory / "scans.csv", index=False)
    upkeep = []
    for act in story.acts:
        if act.kind == "check":
            upkeep += ["--check", f"{iso(act.time - CHECK_SCANS * STEP)}..{iso(act.time)}={act.details['gas']}"]
        elif act.kind == "swap":
            upkeep += ["--replaced", f"{iso(act.time)}=pid_{act.details['module']}"]
    applied = exact(cli.run("calibration", "apply", models["first"], directory / "scans.csv", *upkeep))
    assert len(applied) == len(scans)
    for row, reading in zip(applied.itertuples(), readings, strict=False):
        assert (row.value, row.low, row.high, row.reason) == (reading.value, reading.low, reading.high, reading.reason)

    # Its model has learnt nothing from the first campaign, which never came near the target.
    inlets = {one.time.seconds + 3: one for one in site.client.records("Readings", site.id, subject_id="duct")}
    rows = [
        {
            "time": iso(outlet.time.seconds),
            "outlet": usable(outlet),
            "inlet": usable(inlets.get(outlet.time.seconds)),
            "running": {"OPERATING_STATE_RUNNING": "1", "OPERATING_STATE_IDLE": "0"}.get(state_of(outlet)),
        }
        for outlet in readings
        if outlet.time.seconds >= story.change
    ]
    pd.DataFrame(rows).to_csv(directory / "campaign.csv", index=False)
    last = exact(cli.run("filter", "assess", models["bed"], directory / "campaign.csv", "--limit", 45))
    status = site.call("FilterService.GetFilterCurve").status
    (row,) = last[pd.to_datetime(last.time) == iso(status.time.seconds)].itertuples()
    found = (status.replace, status.remaining_hours, status.remaining_low, status.remaining_high)
    assert found == (row.replace == 1, row.remaining_hours, row.remaining_low, row.remaining_high)
    assert status.due_time.seconds > story.change


def exact(text):
    numbers = ["value", "low", "high", "remaining_hours", "remaining_low", "remaining_high"]
    converters = dict.fromkeys(numbers, lambda cell: float(cell or 0))
    return pd.read_csv(io.StringIO(text), converters=converters, keep_default_na=False)


def state_of(reading):
    return reading.DESCRIPTOR.fields_by_name["state"].enum_type.values_by_number[reading.state].name


def usable(reading):
    is_usable = reading and reading.HasField("value") and state_of(reading) != "OPERATING_STATE_MAINTENANCE"
    return reading.value if is_usable else None


def models_of(story, vocfleet, data, directory):
    campaigns = [data / f"simulated/campaign-{number}.csv" for number in (1, 2)]
    vocfleet.run("filter", "train", *campaigns, "-o", directory / "bed.model")
    first = story.train(vocfleet, directory / "first.model", 1)
    second = story.train(vocfleet, directory / "second.model", 1.1, "--unit", "ppm")
    return {"first": first, "second": second, "bed": directory / "bed.model"}


def seeds(first):
    return [first, *(pytest.param(seed, marks=pytest.mark.soak) for seed in range(first + 1, first + 4))]


@pytest.mark.parametrize("seed", seeds(1))
def test_a_month_is_the_same_in_any_order_and_equals_the_file_commands(vocfleet, data, tmp_path, seed):
    story = Story(seed, changes_unit=False)
    models = models_of(story, vocfleet, data, tmp_path)
    clock = Clock(tmp_path / "clock", START - 3600)
    centre = Whole(clock.attach(vocfleet), tmp_path / "centre")
    try:
        sites = live_through(centre, clock, story, models, seed)
        assert_all_the_same(sites, tmp_path)
        assert_equal_to_the_file_commands(sites[0], models, tmp_path)
    finally:
        centre.stop()


@pytest.mark.parametrize("seed", seeds(11))
def test_a_month_is_the_same_on_six_services_that_are_killed(vocfleet, data, tmp_path, postgres, redis, seed):
    story = Story(seed, changes_unit=True)
    models = models_of(story, vocfleet, data, tmp_path)
    clock = Clock(tmp_path / "clock", START - 3600)
    centre = Distributed(clock.attach(vocfleet), tmp_path / "centre", postgres, redis)
    victims = itertools.cycle(np.random.default_rng(seed).permutation(SERVICES))

    def kill_one():
        victim = next(victims)
        centre.kill(victim)
        centre.start(victim)
        eventually(lambda: centre.cli.attempt("correction", "list", "--site", "late").returncode == 0)
        eventually(lambda: centre.cli.attempt("filter", "list").returncode == 0)

    try:
        assert_all_the_same(live_through(centre, clock, story, models, seed, kill_one), tmp_path)
    finally:
        centre.stop()
