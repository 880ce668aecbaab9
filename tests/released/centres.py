"""Has a release leave a centre in mid-work, and records what it answers when it opens that again."""

import shutil
import sys
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

import asked
from clock import HISTORY_END, with_clock
from story import UNFILED_END, Story
from support.centre import SERVICES, Centre, Distributed, Whole
from support.mailbox import Receiver, Webhook
from support.program import Program
from support.released.centre import DUMP, ReleasedCentre
from support.released.questions import Question
from support.servers import Postgres, Redis

#: Longer than a stage takes to checkpoint, and to hand over a period that has ended.
QUIET_SECONDS = 12
TOPICS = ["scans", "readings", "verdicts", "advice"]
#: A request waits for a few seconds at most, and one process has no members.
MAY_BE_EMPTY = {"retraining_requests", "stage_members"}


def restart(centre: Centre, vocfleet: Program) -> None:
    """Every stage checkpoints as it stops, so all is filed."""
    centre.stop()
    centre.vocfleet = vocfleet
    if isinstance(centre, Whole):
        centre.start()
    elif isinstance(centre, Distributed):
        for service in SERVICES:
            centre.start(service)


def live_until_killed(centre: Centre, vocfleet: Program, release: Path, files: Path) -> dict[str, Any]:
    """Gives the fixture's record, so far without answers."""
    webhook = Receiver(Webhook)
    # Notices are then still waiting when the centre is killed.
    webhook.refusals = sys.maxsize
    story = Story(centre, release, files)
    try:
        story.set_up(webhook.address)
        story.make_tokens()
        story.wear_out_the_mills_carbon()
        # North's bed must find what the mill's has learnt.
        time.sleep(QUIET_SECONDS)
        story.calibrate_north()
        story.close_the_loop()
        time.sleep(QUIET_SECONDS)
        # The clock moves on, so that the journal is trimmed of what is filed.
        restart(centre, with_clock(vocfleet, UNFILED_END))
        time.sleep(QUIET_SECONDS)
        heads = story.do_the_paperwork()
        last_calls = story.last_calls()
        next_calls = story.next_calls()
        for call in last_calls:
            story.send(call)
    finally:
        # All at once, or the last to die would have time to catch up.
        for process in centre.processes.values():
            process.kill()
        for name in list(centre.processes):
            centre.kill(name)
        webhook.close()
    tokens = {"admin_token": centre.token, "tokens": story.tokens, "ended_tokens": story.ended_tokens}
    return tokens | {"heads": heads, "next_calls": next_calls}


def write_sqlite(vocfleet: Program, release: Path, files: Path, directory: Path) -> dict[str, Any]:
    centre = Whole(with_clock(vocfleet, HISTORY_END), directory.with_suffix(".running"))
    record = live_until_killed(centre, vocfleet, release, files)
    shutil.copytree(centre.directory / "data", directory / "data")
    return record


def write_postgres(
    vocfleet: Program, release: Path, files: Path, directory: Path, postgres: Postgres
) -> dict[str, Any]:
    redis = Redis()
    try:
        running = directory.with_suffix(".running")
        centre = Distributed(with_clock(vocfleet, HISTORY_END), running, postgres, redis)
        record = live_until_killed(centre, vocfleet, release, files)
    finally:
        redis.stop()
    dump = postgres.tool("pg_dump", "--no-owner", centre.database_url).splitlines(keepends=True)
    directory.mkdir()
    # An older psql does not know these two commands.
    (directory / DUMP).write_text("".join(line for line in dump if not line.startswith(("\\restrict", "\\unrestrict"))))
    return record


def check_mid_work(centre: ReleasedCentre) -> None:
    """The kill races with checkpoints. Where one of those won, write the fixtures again."""
    sql = centre.database.sql
    empty = {table for table in centre.database.tables() if not sql(f"SELECT 1 FROM {table} LIMIT 1")}
    assert empty <= MAY_BE_EMPTY, f"the story leaves nothing in {empty}"
    caught_up = sql("""SELECT stage, shard FROM stage_shards JOIN journal_heads USING (shard)
                       WHERE stage_shards.position = journal_heads.position""")
    assert not caught_up, f"these have no work left: {caught_up}"
    stateless = sql("SELECT stage FROM stage_shards EXCEPT SELECT stage FROM stage_states")
    assert not stateless, f"these have no state: {stateless}"
    unfiled = sql("""SELECT DISTINCT topic FROM journal JOIN stage_shards USING (shard)
                     WHERE stage = 'archive-' || topic AND last_position > position""")
    assert len(unfiled) == len(TOPICS), f"only these topics have unfiled batches: {unfiled}"


def settled(centre: ReleasedCentre, questions: list[Question]) -> list[dict[str, Any]]:
    """The questions, with their answers once those have stopped changing."""
    while True:
        answers = [centre.ask(question) for question in questions]
        if answers == [question.answer for question in questions]:
            return [asdict(question) for question in questions]
        for question, answer in zip(questions, answers, strict=True):
            question.answer = answer
        time.sleep(QUIET_SECONDS)


def record_answers(centre: ReleasedCentre, vocfleet: Program) -> dict[str, Any]:
    check_mid_work(centre)
    audit_entries = len(centre.database.sql("SELECT entry_id FROM audit"))
    centre.start(vocfleet)
    try:
        answers: dict[str, Any] = {"callers": centre.callers()}
        answers["caught_up"] = settled(centre, asked.computed())
        answers["stored"] = settled(centre, asked.stored(audit_entries))
        centre.go_on()
        answers["gone_on"] = settled(centre, asked.computed())
        assert centre.complaints() == []
        return answers
    finally:
        centre.close()
