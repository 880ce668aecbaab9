"""Who is expected to be heard from, as a site's description changes."""

from support.program import eventually

SITE = """id = "{id}"
alarms.silent_after_minutes = 0.1
[[plant]]
id = "rotor"
setpoint = [{{ name = "fan", min = 30, max = 55 }}]
outcome = [{{ name = "energy", cost = 1 }}]
"""
GATEWAY = '[[gateway]]\nid = "box"\n'


def test_a_plant_is_not_missed_once_its_site_has_a_gateway(whole):
    client = whole.client()

    def silences(which):
        alarms = client.call("AlarmService.ListAlarms", filter=which).alarms
        return [alarm.site_id for alarm in alarms if alarm.kind == "site_silent"]

    def start(site_id):
        whole.apply(SITE.format(id=site_id))
        client.call("IngestService.PushPlantState", site_id=site_id, states=[{"values": {"fan": 40, "energy": 9}}])

    # The early site was last heard first, so its alarm would come no later than the other's.
    start("early")
    whole.apply(SITE.format(id="early") + GATEWAY)
    start("late")
    eventually(lambda: "late" in silences("ALARM_FILTER_OPEN"))
    whole.apply(SITE.format(id="late") + GATEWAY)
    eventually(lambda: not silences("ALARM_FILTER_OPEN"), 30)
    assert silences("ALARM_FILTER_ALL") == ["late"]
