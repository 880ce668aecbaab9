"""A mean of readings beyond the calibrated range is only a lower bound, and the console says so."""

import re
import time

from playwright.sync_api import expect
from support.browser import chromium, visit
from support.program import eventually
from support.shops import SENSORS, Shops, stack


def test_the_console_marks_a_mean_that_is_a_lower_bound(whole, data, tmp_path):
    usual, high = Shops(whole.cli, data, tmp_path, 2).ids
    client = whole.client()
    now = int(time.time())
    for site_id, gain in [(usual, 1), (high, 10)]:
        scans = [
            {"time": {"seconds": second}, "values": [gain * value for value in stack(second)[1]] + [1]}
            for second in range(now - 1800, now, 10)
        ]
        run = {"epoch": 1, "channels": [*SENSORS, "running"], "scans": scans}
        client.call("IngestService.PushScans", site_id=site_id, run=run)

    def has_averages(site_id):
        return client.call("HistorianService.ListAverages", site_id=site_id, period="PERIOD_MINUTE").averages

    eventually(lambda: has_averages(usual) and has_averages(high))
    with chromium() as browser, visit(browser, whole.url) as page:
        page.get_by_label("Token").fill(whole.token)
        page.get_by_role("button", name="Sign in").click()
        for site_id, figure in [(usual, r"^\d"), (high, r"^≥ \d")]:
            page.goto(f"/sites/{site_id}?span=3600")
            for name in ["Mean while running", "Highest minute mean"]:
                expect(page.locator(f"dt:text-is('{name}') + dd")).to_have_text(re.compile(figure))
