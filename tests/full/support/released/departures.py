"""What today's program works out otherwise than 0.1.0, on purpose. The changelog lists each. Stored data has none."""

from typing import Any

#: 0.1.0 left an open alarm's first words standing. Today they follow the latest values.
REWORDED_ALARMS = {"limit_exceeded", "order_carbon"}
#: A good spot measurement, dated before north's verdict, is recorded here. 0.1.0 kept the verdict, and today it
#: counts as if it had come on time. The mill's bed is compared whole.
LATE_MEASUREMENT = "2026-06-01T02:50:00Z"


def comparable(question: str, answer: Any) -> Any:
    """The part of a computed answer that must still be the release's."""
    if question.startswith("report averages --site mill"):
        # Its half-hourly values were taken for gaps. They now make valid hours with their whole mass, and no minutes.
        return [(row["time"], row["mean"]) for row in answer if "--period hour" in question]
    if question.startswith("export verdicts --site north"):
        return [row for row in answer if row["time"] < LATE_MEASUREMENT]
    if question.startswith("FilterService.ListFilters"):
        return [one for one in answer["filters"] if one["site_id"] != "north"]
    if question.startswith("LiveService.GetSiteStatus") and "north" in question:
        return answer["status"] | {"filters": []}
    if question.startswith("AlarmService.ListAlarms"):
        kept = [one for one in answer["alarms"] if (one["site_id"], one["subject_id"]) != ("north", "carbon")]
        return [comparable_alarm(one) for one in kept]
    return answer


def comparable_alarm(alarm: dict[str, Any]) -> dict[str, Any]:
    if alarm["kind"] in REWORDED_ALARMS:
        alarm = alarm | {"message": ""}
    # From then on, north's bed has other alarms, which take numbers too.
    if alarm["site_id"] == "north" and alarm["raise_time"] > LATE_MEASUREMENT:
        alarm = alarm | {"alarm_id": ""}
    return alarm
