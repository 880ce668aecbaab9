"""The model files and the spool that a release wrote are read as it read them."""

import pytest
from support.gateway import SITE, Box, counter_log
from support.program import eventually
from support.released import RELEASES, unpack
from support.released.questions import Question

pytestmark = pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)


def test_every_kind_of_model_gives_the_same_answers(release, vocfleet, tmp_path, monkeypatch):
    questions = [Question(**question) for question in unpack(release / "files.tar.xz", tmp_path)["questions"]]
    monkeypatch.chdir(tmp_path)
    used = {word for question in questions for word in question.command if word.endswith(".model")}
    assert used and used == {model.name for model in tmp_path.glob("*.model")}
    assert [question.difference(question.ask(vocfleet)) for question in questions] == [None] * len(questions)


def test_a_gateway_sends_the_old_spool_and_adds_to_it(release, whole, box: Box):
    record = unpack(release / "spool.tar.xz", box.folder)
    whole.apply(SITE)
    box.config.write_text(box.config.read_text().replace(record["url"], whole.url))
    (token_file,) = box.folder.glob("*.token")
    token_file.write_text(whole.new_token("gateway", "north"))
    assert box.dump() == record["dump"]

    box.send(counter_log(range(1000, 1010)))
    old_lines = record["export"].splitlines()

    def exported():
        return whole.cli.run("export", "scans", "--site", "north").splitlines()

    eventually(lambda: len(exported()) >= len(old_lines) + 10)
    assert exported()[:-10] == old_lines
    assert [float(line.split(",")[1]) for line in exported()[-10:]] == list(range(1000, 1010))
