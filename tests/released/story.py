"""What happens at a fixture's centre, from its first site to the calls that follow the upgrade."""

from pathlib import Path
from typing import Any

import signals
import sites
from clock import HISTORY_END, HOUR, MINUTE, REPORTED_MONTH, stamp
from sites import Call, call
from support.centre import Centre
from support.program import eventually
from support.released.client import ReleasedClient

#: Each holder's role and scope.
TOKENS = {
    "admin": "--role admin",
    "operator": "--role operator --group shops",
    "viewer": "--role viewer --site mill",
    "scada": "--role scada --site north",
    "north-gateway": "--role gateway --site north",
    "mill-gateway": "--role gateway --site mill",
}
#: The data up to here has its outputs in the journal when the centre is killed, and the rest has none.
ANSWERED_END = HISTORY_END + 15 * MINUTE
UNFILED_END = HISTORY_END + 35 * MINUTE
#: Long enough for the day that was open at the mill to end.
MILL_END = HISTORY_END + 30 * HOUR


class Story:
    def __init__(self, centre: Centre, release: Path, files: Path) -> None:
        self.centre = centre
        self.files = files
        self.admin = ReleasedClient(release, centre.url, centre.token)
        self.north = sites.north_gateway()
        self.mill = sites.mill_gateway()
        self.rotor = sites.Rotor()
        self.tokens: dict[str, str] = {}
        self.ended_tokens: dict[str, str] = {}

    def run(self, command: str, *more: object) -> str:
        return self.centre.cli.run(*command.split(), *more)

    def send(self, made: Call) -> None:
        self.admin.call(made["method"], **made["request"])

    def wait_for(self, kind: str, site_id: str, start: int) -> Any:
        """Until the site has a record of this kind from `start` on. Gives the last one."""

        def listed() -> Any:
            page = self.admin.call(f"RecordService.List{kind}", query={"site_id": site_id, "start_time": stamp(start)})
            return next(records for records in page.values() if isinstance(records, list))

        return eventually(listed)[-1]

    def measure(self, gateway: sites.Gateway, end: int, lost: int = 0) -> None:
        self.send(gateway.scans_until(end, lost))
        self.wait_for("Readings", gateway.site_id, gateway.time - gateway.step)

    def advise(self, end: int) -> Any:
        """The advice on the plant's states up to `end`."""
        self.send(self.rotor.states_until(end, self.admin))
        last_state = stamp(self.rotor.time - sites.PLANT_STEP)

        def advice() -> Any:
            latest = self.wait_for("Advice", "north", 0)
            return latest if latest.get("state_time") == last_state else None

        return eventually(advice)

    def set_up(self, webhook_address: str) -> None:
        for description in (sites.NORTH, sites.MILL):
            self.admin.call("SiteService.ApplySite", description=description)
        self.run("model upload --site mill --activate", self.files / "filter-auto.model")
        self.run("model upload --site north --activate", self.files / "surrogate-auto.model")
        self.run("alarm recipient add --group shops", f"http://{webhook_address}/")

    def make_tokens(self) -> None:
        for holder, rights in TOKENS.items():
            self.tokens[holder] = self.run(f"token create {holder} {rights}").strip()
        expiry = stamp(HISTORY_END + 24 * HOUR)
        self.ended_tokens["expired"] = self.run(f"token create expired --role viewer --expires {expiry}").strip()
        self.ended_tokens["revoked"] = self.run("token create revoked --role operator --group shops").strip()
        listed = self.admin.call("AccessService.ListTokens")["tokens"]
        self.run("token revoke", next(token["token_id"] for token in listed if token["holder"] == "revoked"))

    def wear_out_the_mills_carbon(self) -> None:
        self.run("filter change --site mill --time", stamp(signals.FIRST_FILLING))
        self.measure(self.mill, signals.SECOND_FILLING)
        self.run("filter change --site mill --time", stamp(signals.SECOND_FILLING))
        self.measure(self.mill, HISTORY_END, lost=2)
        self.run("filter measure 95 --site mill --time", stamp(HISTORY_END - 12 * HOUR))

    def calibrate_north(self) -> None:
        self.run("filter change --site north --time", stamp(signals.ARRAY_START))
        self.measure(self.north, signals.VISIT_END)
        self.run("calibration visit --site north --reference ppm", self.files / "visit.csv")
        self.measure(self.north, signals.ZERO_CHECK.stop)
        check = f"--from {stamp(signals.ZERO_CHECK.start)} --to {stamp(signals.ZERO_CHECK.stop)}"
        self.run(f"calibration check --site north --gas 0 {check}")
        self.run("calibration replace --site north --sensor pid_2 --time", stamp(signals.ZERO_CHECK.stop))
        self.measure(self.north, HISTORY_END)

    def close_the_loop(self) -> None:
        # It has no records to learn from yet, which leaves a job that failed.
        assert self.centre.cli.attempt("plant", "train", "--site", "north").returncode == 1
        self.run("plant mode closed-loop --through scada --site north")
        move = self.advise(sites.PLANT_START + sites.PLANT_STEP)
        about = {"site_id": "north", "advice_id": move["advice_id"]}
        self.admin.call("OptimizerService.ClaimAdvice", **about)
        self.admin.call("OptimizerService.ReportAdvice", applied=True, read_back=move["setpoints"], **about)
        self.rotor.state |= move["setpoints"]
        self.advise(HISTORY_END)

    def do_the_paperwork(self) -> dict[str, str]:
        """Gives each site's head."""
        alarms = self.admin.call("AlarmService.ListAlarms", site_id="north")["alarms"]
        exceeded = next(alarm for alarm in alarms if alarm["kind"] == "limit_exceeded")
        self.run(f"alarm ack north/{exceeded['alarm_id']} --note", "the booth is being checked")
        for scope in ("--site north", "--site mill", "--group shops"):
            self.run(f"report issue {scope} --month {REPORTED_MONTH}")
        return {
            site: self.admin.call("HistorianService.VerifyRecords", site_id=site)["head"] for site in sites.SITE_IDS
        }

    def last_calls(self) -> list[Call]:
        """Leaves outputs that are stored but not filed, and gives the calls to make just before the kill."""
        self.send(self.north.scans_until(ANSWERED_END))
        self.send(self.mill.scans_until(ANSWERED_END))
        self.advise(ANSWERED_END)
        self.wait_for("Readings", "north", HISTORY_END)
        self.wait_for("FilterStatus", "mill", HISTORY_END)
        measured = stamp(HISTORY_END - 6 * HOUR)
        return [
            self.rotor.states_until(UNFILED_END, self.admin),
            self.north.scans_until(UNFILED_END),
            self.mill.scans_until(UNFILED_END),
            # At north, as the mill would then write its lesson for others anew, and the stored one would go unread.
            call("operator", "FilterService.RecordEfficiency", site_id="north", efficiency=94, time=measured),
        ]

    def next_calls(self) -> list[Call]:
        """For after the upgrade. The plant's inlet rises, which calls for a move."""
        steady = self.rotor.states_until(UNFILED_END + HOUR, self.admin)
        self.rotor.state |= {"inlet_voc": 88.0}
        return [
            self.north.scans_until(signals.ARRAY_END),
            self.mill.scans_until(MILL_END),
            steady,
            self.rotor.states_until(self.rotor.time + sites.PLANT_STEP, self.admin),
            # A new campaign reads again what the mill's bed has taught.
            call("operator", "FilterService.RecordFilterChange", site_id="north", time=stamp(signals.ARRAY_END - HOUR)),
        ]
