"""What a fixture's centre is asked."""

from clock import HISTORY_END, REPORTED_MONTH, stamp
from sites import POINTS, SITE_IDS
from support.released.questions import Question

#: Readings and verdicts from here on are in the journal, or are yet to be made.
FILED = stamp(HISTORY_END)
#: The start of the oldest period that is still open, which is the mill's day.
CLOSED = "2026-05-31T22:00:00Z"


def records(span: str) -> list[Question]:
    kinds = ["readings", "verdicts"]
    return [Question(f"export {kind} --site {site_id} {span}".split()) for site_id in SITE_IDS for kind in kinds]


def averages(span: str) -> list[Question]:
    questions = []
    for site_id, point_id in POINTS:
        for period in ["minute", "hour", "day"]:
            command = f"report averages --site {site_id} --point {point_id} --period {period} {span}"
            questions.append(Question(command.split()))
    return questions


def reports() -> list[Question]:
    questions = []
    for scope in [{"site_id": "north"}, {"site_id": "mill"}, {"group_id": "shops"}]:
        questions.append(Question(method="HistorianService.ListReports", request={"scope": scope}))
        for report_format in ["REPORT_FORMAT_HTML", "REPORT_FORMAT_CSV"]:
            request = {"scope": scope, "month": REPORTED_MONTH, "format": report_format}
            questions.append(Question(method="HistorianService.DownloadReport", request=request))
    return questions


def stored(audit_entries: int) -> list[Question]:
    """What was in the database before the kill, and must come out the same to the byte."""
    questions = records(f"--to {FILED}") + averages(f"--to {CLOSED} --all-revisions") + reports()
    questions.append(Question(method="SiteService.ListSites"))
    # The centre gives itself a token after each start, which adds an entry.
    questions.append(Question(method="AccessService.ListAudit", request={"page_token": str(audit_entries + 1)}))
    for site_id in SITE_IDS:
        questions.append(Question(f"export scans --site {site_id}".split()))
        for method in ["SiteService.GetSite", "SiteService.ListEvents", "ModelService.ListModels"]:
            questions.append(Question(method=method, request={"site_id": site_id}))
    for command in ["export advice", "export plant-states", "plant jobs"]:
        questions.append(Question(f"{command} --site north".split()))
    return questions


def computed() -> list[Question]:
    """What the stages make from their old state."""
    questions = averages(f"--from {CLOSED}")
    for question in questions:
        # How often an open period is written depends on when the checkpoints fall.
        question.ignored = ["revision"]
    questions += records(f"--from {FILED}")
    for site_id in SITE_IDS:
        site = {"site_id": site_id}
        questions.append(Question(f"filter curve --site {site_id}".split()))
        questions.append(Question(method="AlarmService.ListAlarms", request=site | {"filter": "ALARM_FILTER_ALL"}))
        questions.append(Question(method="LiveService.GetSiteStatus", request=site, ignored=["advice", "arrival_time"]))
    questions.append(Question(method="FilterService.ListFilters"))
    questions.append(Question(f"plant savings --site north --from {REPORTED_MONTH}-01".split()))
    questions.append(Question(method="OptimizerService.GetPlantStatus", request={"site_id": "north"}))
    advice = {"query": {"site_id": "north", "start_time": FILED}}
    questions.append(
        Question(method="RecordService.ListAdvice", request=advice, ignored=["time", "expire_time", "advice_id"])
    )
    for question in questions:
        question.computed = True
    return questions
