"""The demo's story, and each of the console's jobs, in real Chromium."""

import re
import urllib.error
import urllib.request
from collections.abc import Iterator

import pytest
from playwright.sync_api import Browser, Locator, Page, expect
from support.browser import PHONE, Demo, chromium, visit
from support.centre import Distributed, Whole
from support.program import ROOT, Program, eventually
from support.stack import Stack, rows
from test_reports import NEXT_DAY, hours_at

HARBOUR = "/sites/harbour-coatings"


@pytest.fixture(scope="module")
def browser() -> Iterator[Browser]:
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def demo(vocfleet: Program, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Demo]:
    demo = Demo(vocfleet, tmp_path_factory.mktemp("demo"))
    yield demo
    demo.stop()


@pytest.fixture
def page(browser: Browser, demo: Demo) -> Iterator[Page]:
    with visit(browser, demo.url, demo.token) as page:
        yield page


def row(page: Page, text: str) -> Locator:
    return page.get_by_role("row").filter(has_text=text)


def press(page: Page, name: str) -> None:
    page.get_by_role("button", name=name, exact=True).click()


def events(demo: Demo, site_id: str, kind: str) -> list:
    found = demo.client().call("SiteService.ListEvents", site_id=site_id).events
    return [event for event in found if event.WhichOneof("kind") == kind]


def test_the_demo_tells_its_story_worst_first(page: Page) -> None:
    expect(row(page, "Eastgate")).to_contain_text("Limit exceeded")
    expect(row(page, "Hilltop")).to_contain_text(re.compile("silent.*Stale", re.I))
    expect(row(page, "Millbrook")).to_contain_text(re.compile("order carbon", re.I))
    expect(row(page, "Riverside")).to_contain_text("Sensor failed")
    expect(row(page, "Harbour")).to_contain_text(
        re.compile(r"Simulated.*No alarms.*ppm as toluene.*days left.*closed loop")
    )
    expect(page.locator("tbody a.name").first).to_have_text("Eastgate Body Shop")
    page.get_by_role("link", name="Riverside Print").click()
    expect(page.locator(".modules .critical")).to_contain_text("pid_3")
    page.goto(HARBOUR)
    expect(page.get_by_text(re.compile(r"^[\d,]+ kWh saved"))).to_be_visible()
    expect(page.locator("#plant-rotor")).to_contain_text("Closed loop")


def test_values_change_without_a_reload_and_a_lost_hub_shows(page: Page) -> None:
    value = row(page, "Eastgate").locator(".answer b").first
    expect(value).not_to_have_text(value.inner_text())
    page.route("**/", lambda route: route.fulfill(status=200, body="<p>nothing live here"))
    expect(page.get_by_text("The hub is not answering")).to_be_visible()


def test_a_site_is_found_and_opened_by_keyboard(page: Page) -> None:
    page.keyboard.press("/")
    page.keyboard.type("millb")
    expect(page.locator("tbody tr")).to_have_count(1)
    for _ in range(6):
        page.keyboard.press("Tab")
    expect(page.get_by_role("link", name="Millbrook Joinery")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_contain_text("Millbrook Joinery")


def test_a_month_zooms_to_minutes(page: Page) -> None:
    page.goto(HARBOUR)
    page.get_by_role("link", name="Month").click()
    chart = page.locator("#point-stack figure")
    expect(chart).to_contain_text(re.compile("90% interval.*Hourly mean.*Hourly limit"))
    box = eventually(chart.locator(".plot > svg").bounding_box)
    page.mouse.move(box["x"] + 0.97 * box["width"], box["y"] + 50)
    page.mouse.down()
    page.mouse.move(box["x"] + 0.99 * box["width"], box["y"] + 50)
    page.mouse.up()
    expect(chart).to_contain_text("Minute mean")


def test_no_page_is_wider_than_a_phone(browser: Browser, demo: Demo) -> None:
    tabs = ["", "/calibration", "/alarms", "/events", "/corrections", "/reports", "/setup"]
    with visit(browser, demo.url, demo.token, viewport=PHONE) as page:
        for path in ["/", "/alarms", "/alarms/recipients", "/reports", "/add-site", *(HARBOUR + tab for tab in tabs)]:
            page.goto(path)
            assert page.evaluate("() => document.documentElement.scrollWidth") <= PHONE["width"], path


def test_a_viewer_is_offered_no_job_and_sees_only_its_sites(browser: Browser, demo: Demo) -> None:
    with visit(browser, demo.url, demo.new_token("viewer", "eastgate-body-shop"), refusals=(403,)) as page:
        expect(page.locator("tbody a.name")).to_have_text(["Eastgate Body Shop"])
        page.locator("tbody a.name").click()
        expect(page.locator("main")).to_contain_text("Limit exceeded")
        expect(page.locator("main form")).to_have_count(0)
        change = "/sites/eastgate-body-shop/beds/main/change"
        assert page.request.post(change, headers={"origin": demo.url}, form={"time": ""}).status == 403
        page.get_by_role("link", name="Corrections").click()
        expect(page.locator("main")).to_contain_text("checks, swaps and maintenance")
        expect(page.locator("main form")).to_have_count(0)
        span = {"kind": "CORRECTION_KIND_EXCLUDE", "start": "2026-01-01T00:00", "end": "2026-01-02T00:00"}
        for path in ["/corrections", "/corrections/1/undo"]:
            for confirmed in ["false", "true"]:
                form: dict[str, str | float | bool] = {**span, "reason": "none", "confirmed": confirmed}
                answer = page.request.post(f"/sites/eastgate-body-shop{path}", headers={"origin": demo.url}, form=form)
                assert answer.status == 403
        page.goto("/reports")
        expect(page.locator("main a")).to_have_text(["Eastgate Body Shop"])
        page.goto(HARBOUR)
        expect(page.get_by_role("heading")).to_have_text("Not allowed")


def test_an_alarm_is_acknowledged_by_name(browser: Browser, demo: Demo) -> None:
    with visit(browser, demo.url, demo.new_token("operator")) as page:
        page.get_by_role("link", name="Alarms", exact=True).click()
        alarm = row(page, "Sensor failed")
        alarm.get_by_label("Note").fill("<b>on my way")
        alarm.get_by_role("button", name="Acknowledge").click()
        expect(alarm).to_contain_text("Acknowledged by a test's operator<b>on my way")


def test_a_report_is_issued_and_downloaded(page: Page) -> None:
    page.goto(f"{HARBOUR}/reports")
    page.get_by_label("Month").select_option(index=0)
    press(page, "Issue report")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download CSV").click()
    assert download.value.suggested_filename.endswith(".csv")
    assert "Harbour Coatings" in download.value.path().read_text()
    page.get_by_role("link", name="Open").click()
    expect(page.locator("body")).to_contain_text(re.compile("Harbour Coatings.*simulated", re.I | re.S))
    page.go_back()
    press(page, "Verify")
    expect(page.locator("main")).to_contain_text("The records are as they were written")


def test_reference_data_is_uploaded_and_the_result_activated(page: Page, demo: Demo) -> None:
    before = len(events(demo, "harbour-coatings", "model_activated"))
    page.goto(f"{HARBOUR}/calibration")
    page.get_by_label("Analyser export").set_input_files(next(demo.directory.glob("*/simulated-analyser.csv")))
    page.get_by_label("Concentration column").fill("voc_ppm")
    press(page, "Upload and train")
    expect(row(page, "New calibration")).to_be_visible()
    assert len(events(demo, "harbour-coatings", "model_activated")) == before
    press(page, "Activate the new calibration")
    expect(page.locator("#models tbody tr").first).to_contain_text(re.compile("Calibration.*In force", re.S))
    assert len(events(demo, "harbour-coatings", "model_activated")) == before + 1


def test_a_file_or_a_check_that_cannot_be_used_names_the_cause(browser: Browser, demo: Demo) -> None:
    with visit(browser, demo.url, demo.token, refusals=(400, 409)) as page:
        page.goto("/sites/hilltop-metalworks/calibration")
        export = b"time,voc\n01/02/2026 10:00,1\n"
        page.get_by_label("Analyser export").set_input_files({"name": "a.csv", "mimeType": "", "buffer": export})
        page.get_by_label("Concentration column").fill("voc")
        press(page, "Upload and train")
        expect(page.get_by_role("alert")).to_contain_text(re.compile("line 2.*Date order", re.S))
        press(page, "Go back")
        page.get_by_text("Record a zero or span check").click()
        for label, answer in {"Gas (ppm)": "50", "Gas on": "2020-01-01T10:00", "Gas off": "2020-01-01T10:20"}.items():
            page.get_by_label(label).fill(answer)
        press(page, "Record check")
        expect(page.get_by_role("alert")).to_contain_text("scans")


def test_a_recipient_is_added_and_removed(page: Page) -> None:
    page.goto("/alarms/recipients")
    page.get_by_label("Email address or webhook URL").fill(f"{page.url.split('/alarms')[0]}/secret-part")
    page.get_by_label("Only this site").fill("canal-street-cabinets")
    page.get_by_label("Webhook format").select_option(label="Microsoft Teams")
    press(page, "Add recipient")
    expect(row(page, "canal-street-cabinets")).to_contain_text("Microsoft Teams")
    expect(row(page, "canal-street-cabinets")).not_to_contain_text("secret-part")
    press(page, "Remove")
    expect(page.locator("main")).to_contain_text("Nobody yet")


def test_maintenance_and_a_new_module_are_recorded(page: Page) -> None:
    page.goto("/sites/riverside-print/calibration")
    page.get_by_text("Record a new module").click()
    page.get_by_label("Its position").fill("3")
    press(page, "Record module")
    expect(page.locator("tbody tr").first).to_contain_text("pid_3")
    page.go_back()
    page.get_by_text("Begin or end maintenance").click()
    press(page, "Begin maintenance")
    page.get_by_role("link", name="Overview").click()
    expect(page.locator("#now")).to_contain_text(re.compile("maintenance", re.I))


def test_a_filter_change_is_recorded(page: Page) -> None:
    page.goto("/sites/millbrook-joinery")
    page.get_by_text("Record a filter change").click()
    press(page, "Record change")
    expect(page.get_by_role("status")).to_contain_text("The filter change is recorded")
    expect(page.locator("#now")).to_contain_text(re.compile(r"\d\d days left"))


def test_advice_is_accepted_and_the_mode_switched(page: Page, demo: Demo) -> None:
    page.goto("/sites/canal-street-cabinets")
    press(page, "Accept advice")
    expect(page.get_by_role("status")).to_contain_text("accepted")
    assert eventually(lambda: events(demo, "canal-street-cabinets", "advice_reported"))[0].advice_reported.applied
    page.get_by_text("Switch mode").click()
    page.get_by_label("Mode").select_option("gateway")
    press(page, "Set mode")
    expect(page.locator("#plant-rotor")).to_contain_text("Closed loop")


def test_a_site_is_added_and_its_name_stays_text(browser: Browser, distributed: Distributed) -> None:
    name = '<script>alert(1)</script>" \\ =1+1'
    with visit(browser, distributed.url, refusals=(401, 409)) as page:
        page.get_by_label("Access token").fill("a guess")
        press(page, "Sign in")
        expect(page.get_by_role("alert")).to_contain_text("not valid")
        page.get_by_label("Access token").fill(distributed.token)
        press(page, "Sign in")
        for outcome in ["vocfleet-gateway enrol --site north", "already a site"]:
            page.goto("/add-site")
            for label, answer in {"Name": name, "Hourly limit": "110", "Time zone": "Asia/Seoul"}.items():
                page.get_by_label(label).fill(answer)
            page.locator("[name=id]").fill("north")
            press(page, "Add site")
            expect(page.locator("main")).to_contain_text(outcome)
            if page.locator("pre").count():
                token = page.locator("pre").inner_text().split("VOCFLEET_TOKEN='")[1].split("'")[0]
        assert list(distributed.client(token).call("AccessService.GetCaller").token.scope.site_ids) == ["north"]
        page.goto("/")
        page.get_by_role("link", name=name).click()
        expect(page.get_by_role("heading", level=1)).to_have_text(name)
        expect(page.locator("#now")).to_contain_text("No readings yet")
        page.get_by_role("link", name="Reports").last.click()
        page.get_by_label("Month").select_option(index=0)
        press(page, "Open draft")
        expect(page.locator("body")).to_contain_text(name)
        page.goto("/")
        press(page, "Sign out")
        page.goto("/sites/north")
        expect(page.get_by_role("heading")).to_have_text("Sign in")


def test_an_hour_is_excluded_after_a_preview_and_the_exclusion_undone(browser: Browser, whole: Whole) -> None:
    limits = (
        "airflow = 10000\nlimit = [{ value = 50, period = 'rolling_2h' }, { value = 9, unit = 'kg', period = 'year' }]"
    )
    Stack(whole, "north", site="timezone = 'Asia/Seoul'", point=limits).push(hours_at(0, 10, 10, 100) + NEXT_DAY)
    whole.cli.run("report", "issue", "--site", "north", "--month", "2026-05")
    overview = f"/sites/north?end={NEXT_DAY[0][0]}"
    with visit(browser, whole.url, refusals=(400,)) as page:
        page.get_by_label("Access token").fill(whole.token)
        press(page, "Sign in")
        page.goto(overview)
        expect(row(page, "2-hour rolling")).to_contain_text(re.compile(r"55\.0 ppm.*Above the limit.*50\.0 ppm"))
        # A value every ten minutes gives no minute averages.
        expect(page.locator("#point-stack figure")).to_contain_text("Hourly mean")
        expect(row(page, "Mass emitted in the year")).to_contain_text(re.compile(r"4\.93 kg.*9\.00 kg"))

        page.get_by_role("link", name="Corrections").click()
        for until in ["2026-05-04T20:00", "2026-05-04T22:00"]:
            page.goto("/sites/north/corrections")
            page.get_by_text("Exclude readings").click()
            form = page.get_by_role("form", name="Exclude readings")
            form.get_by_label("From").fill("2026-05-04T21:00")
            form.get_by_label("Until").fill(until)
            form.get_by_role("button", name="Preview").click()
            expect(page.locator("main")).to_contain_text("must end after" if "T20" in until else "6 of 6 readings")
        expect(row(page, "Highest hour")).to_contain_text(re.compile("100.*–"))
        expect(page.locator("main")).to_contain_text("supersedes revision 1 of the report of site north for 2026-05")
        assert rows(whole.cli.run("correction", "list", "--site", "north")) == []
        page.get_by_label("Reason").fill("<b>span gas")
        press(page, "Confirm")
        expect(row(page, "<b>span gas")).to_contain_text("by admin")
        page.goto("/sites/north/reports")
        expect(row(page, "2026-05")).to_contain_text("Superseded")
        page.goto(overview)
        expect(row(page, "2-hour rolling")).to_contain_text("10.0 ppm")

        page.get_by_role("link", name="Corrections").click()
        press(page, "Undo")
        expect(row(page, "Highest hour")).to_contain_text(re.compile("–.*100"))
        page.get_by_label("Reason").fill("it was real")
        press(page, "Confirm")
        expect(row(page, "<b>span gas")).to_contain_text(re.compile("it was real.*Withdrawn"))

        # A real restatement of three hours is over before a page can show it.
        whole.cli.run("report", "issue", "--site", "north", "--month", "2026-05")
        whole.sql("UPDATE restatements SET pending_from = 0, reason = 'late scans'")
        for path in ["", "/corrections", "/reports"]:
            page.goto(f"/sites/north{path}")
            expect(page.locator("main")).to_contain_text(re.compile("being worked out again.*stack.*late scans"))


def routes() -> list[tuple[str, str]]:
    """Every method and path of the console's router, read from its source."""
    source = (ROOT / "services/console/src/lib.rs").read_text()
    found = []
    for part, prefix in zip(source.split("Router::new()")[1:], ["/sites/north", ""], strict=True):
        for path, handlers in re.findall(r'\.route\(\s*"([^"]+)",([^\n]+|\n[^\n]+)', part):
            path = (prefix + re.sub(r"\{\w+\}", "x", path)).rstrip("/") or "/"
            found += [(method.upper(), path) for method in re.findall(r"\b(get|post)\(", handlers)]
    return found


def test_every_route_needs_a_token_and_every_form_its_own_page(whole: Whole) -> None:
    def answer(method: str, path: str, **headers: str) -> tuple[int, str]:
        request = urllib.request.Request(whole.url + path, method=method, headers=headers)
        try:
            with urllib.request.urlopen(request) as response:
                return response.status, response.url.removeprefix(whole.url).split("?")[0]
        except urllib.error.HTTPError as refusal:
            return refusal.code, refusal.read().decode()

    with urllib.request.urlopen(whole.url + "/sites/north/alarms") as response:
        assert response.url.endswith("?next=%2Fsites%2Fnorth%2Falarms")
    with urllib.request.urlopen(f"{whole.url}/sign-in?token={whole.token}") as response:
        assert response.url.endswith(whole.token) and "set-cookie" not in response.headers

    assert len(routes()) > 30
    for method, path in routes():
        if path not in ("/sign-in", "/static/x"):
            assert answer(method, path, origin=whole.url) == (200, "/sign-in"), path
        if method == "POST":
            cookie = f"vocfleet_session={whole.token}"
            for sender in [{}, {"origin": "http://127.0.0.1:1"}, {"sec-fetch-site": "cross-site"}]:
                status, text = answer(method, path, cookie=cookie, **sender)
                assert status == 403 and "not sent from the console" in text, path
