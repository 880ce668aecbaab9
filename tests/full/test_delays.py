"""What a slow or failing database must not do to a plant's acceptance or to its training."""

from support.program import eventually
from test_plant_services import MANUAL, Plant

STALE_SECONDS = 4


def train(centre, data, *flags):
    records = data / "simulated/rotor-records.csv"
    return centre.cli.run("plant", "train", records, "--site", "north", "--activate", *flags).strip()


def run_at_commit(centre, table, body):
    """Has PostgreSQL run `body` for each new row of `table`, as its transaction commits."""
    centre.sql(
        f"""CREATE FUNCTION fault() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {body} RETURN NULL; END $$;
        CREATE CONSTRAINT TRIGGER fault AFTER INSERT ON {table} INITIALLY DEFERRED
        FOR EACH ROW EXECUTE FUNCTION fault()"""
    )


def test_an_acceptance_that_arrives_late_moves_nothing(distributed, data, pb):
    plant = Plant(distributed, data, f"stale_seconds = {STALE_SECONDS}")
    train(distributed, data)
    values = plant.values(MANUAL)
    run_at_commit(distributed, "events", f"PERFORM pg_sleep({STALE_SECONDS + 0.2});")
    plant.push(values)
    move = plant.next(lambda advice: advice.verdict == pb.VERDICT_MOVE)
    plant.call("OptimizerService.AcceptAdvice", advice_id=move.advice_id)

    plant.push(values)
    later = plant.next()
    assert (later.verdict, later.setpoints) == (pb.VERDICT_MOVE, move.setpoints)
    assert later.apply_through == pb.CONTROL_PATH_UNSPECIFIED, later.reason


def test_a_training_job_is_tried_again_when_the_database_fails_to_store_its_model(distributed, data, pb):
    plant = Plant(distributed, data)
    distributed.sql("CREATE SEQUENCE attempts")
    fail_once = "IF nextval('attempts') = 1 THEN RAISE 'going down' USING ERRCODE = 'admin_shutdown'; END IF;"
    run_at_commit(distributed, "model_files", fail_once)
    job_id = train(distributed, data, "--no-wait")

    def ended():
        # Spares the half minute after which a job counts as abandoned.
        distributed.sql("UPDATE plant_trainings SET heard = 0")
        job = plant.call("SurrogateService.GetPlantTraining", job_id=job_id).job
        return job.state not in (pb.PLANT_TRAINING_STATE_QUEUED, pb.PLANT_TRAINING_STATE_RUNNING) and job

    job = eventually(ended)
    assert job.state == pb.PLANT_TRAINING_STATE_DONE and job.activated, job.message
    assert distributed.sql("SELECT last_value FROM attempts") == [["2"]]
