"""The examples, run as their own instructions say."""

import json
import os
import subprocess
import sys
import time

from support.fleet import fleet
from support.program import ROOT, eventually

STATE = ["rotor_speed=3", "fan_speed=40", "inlet_voc=55", "outside_temp=20", "outside_humidity=50"]


def test_the_clients_get_all_three_answers(whole, tmp_path):
    fleet(whole.cli).run("setup", 1, int(time.time()))
    env = os.environ | whole.cli.env | {"VOCFLEET_TOKEN": whole.new_token("scada", "site-0"), "PYTHONPATH": "."}
    generate = [sys.executable, "-m", "grpc_tools.protoc", f"-I{ROOT}/proto", "--python_out=.", "--grpc_python_out=."]
    subprocess.run([*generate, *ROOT.glob("proto/vocfleet/v1/*.proto")], cwd=tmp_path, check=True)

    command = [sys.executable, ROOT / "examples/scada.py", "site-0", *STATE]
    with subprocess.Popen(command, cwd=tmp_path, env=env, stdout=subprocess.PIPE, text=True) as client:
        try:
            assert client.stdout.readline().startswith(("VERDICT_MOVE", "VERDICT_HOLD"))
            fleet(whole.cli).run("live", 1, 8, 1)
            assert "QUALITY_" in client.stdout.readline()
        finally:
            client.kill()

    def status():
        return json.loads(subprocess.check_output([ROOT / "examples/status.sh", "site-0"], env=env))["status"]

    eventually(lambda: {"readings", "filters", "advice"} <= set(status()))


def test_the_example_site_applies(whole):
    whole.cli.run("site", "apply", ROOT / "examples/site.toml")
    assert whole.cli.run("site", "show", "north") == (ROOT / "examples/site.toml").read_text()
    kinds = [row.split(",")[1] for row in whole.cli.run("status").splitlines()[1:]]
    assert kinds == ["gateway", "point", "bed", "plant"]
