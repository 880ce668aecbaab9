use std::{
    ops::Range,
    path::Path,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use api::v1::{PlantState, Reading, SiteApplied, event};
use bus::Bus;
use runtime::{AppliedSite, Context, Deployment};
use serde::{Deserialize, Serialize};
use store::{Db, Transaction, params};

use crate::{checkpoint::Lease, history::Query, *};

/// The site that fails.
const FRAIL: &str = "a";
const SOUND: &str = "b";
const OUTAGE_AT: i64 = 7;
const BAD_RECORD: i64 = 13;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    Apply,
    Tick,
    Commit,
}

/// Emits the running sum of the states' times, and keeps the same in a row. One record meets an outage once.
#[derive(Clone, Default)]
struct Sum {
    outage_over: Arc<AtomicBool>,
    fault: Arc<Mutex<Option<Fault>>>,
}

#[derive(Default, Serialize, Deserialize)]
struct Sums {
    total: i64,
    #[serde(skip)]
    unwritten: i64,
}

impl Sum {
    fn set_fault(&self, fault: Option<Fault>) {
        *self.fault.lock().unwrap() = fault;
    }

    fn fails(&self, site: &AppliedSite, step: Fault) -> bool {
        site.id == FRAIL && site.name != "mended" && *self.fault.lock().unwrap() == Some(step)
    }
}

impl Stage for Sum {
    type State = Sums;

    fn spec(&self) -> Spec {
        let spec = Spec::new("sum", &[Topic::Scans], &[Kind::PlantState]);
        let often = Duration::from_millis(50);
        Spec { output: Some(Topic::Readings), tick: Some(often), checkpoint_after: often, ..spec }
    }

    async fn apply(
        &self,
        site: &AppliedSite,
        sums: &mut Sums,
        entry: &Entry,
        output: &mut Output<'_>,
    ) -> anyhow::Result<()> {
        let time = entry.first_time;
        assert!(time != BAD_RECORD || !self.fails(site, Fault::Apply), "a bad record");
        sums.total += time;
        sums.unwritten += time;
        if time == OUTAGE_AT && !self.outage_over.swap(true, Ordering::Relaxed) {
            return Err(tonic::Status::unavailable("an outage").into());
        }
        output.emit(&Reading { value: Some(sums.total as f64), time: api::timestamp(time), ..Default::default() });
        Ok(())
    }

    fn tick(&self, site: &AppliedSite, _: &mut Sums, _: Tick) -> Option<Commit> {
        assert!(!self.fails(site, Fault::Tick), "a bad tick");
        None
    }

    async fn commit(&self, tx: &mut Transaction, sites: &mut [&mut SiteState<Sums>]) -> anyhow::Result<()> {
        let add = "INSERT INTO counters VALUES ($1, $2) ON CONFLICT DO UPDATE SET value = value + excluded.value";
        for held in sites {
            tx.execute(add, params![&held.site.id, std::mem::take(&mut held.state.unwritten)]).await?;
            if self.fails(&held.site, Fault::Commit) {
                tx.execute("INSERT INTO counters VALUES ('refused', NULL)", params![]).await?;
            }
        }
        Ok(())
    }
}

async fn open(directory: &Path) -> Context {
    let db = Db::sqlite(&directory.join("test.db")).await.unwrap();
    Context::open(db, Bus::in_process(), Deployment::Whole, 1).await.unwrap()
}

async fn start(directory: &Path, stage: &Sum) -> Context {
    let context = open(directory).await;
    if context.sites.current(FRAIL).await.unwrap().is_none() {
        describe(&context, FRAIL, 1, "").await;
        describe(&context, SOUND, 1, "").await;
    }
    archive::start(&context).await.unwrap();
    run(&context, stage.clone());
    context
}

async fn describe(context: &Context, site_id: &str, revision: i64, name: &str) {
    let mut append = Append::begin(context, &[site_id]).await.unwrap();
    let site = "INSERT OR REPLACE INTO sites VALUES ($1, 'default', $1, FALSE, FALSE, $2)";
    append.tx.execute(site, params![site_id, revision]).await.unwrap();
    let description = params![site_id, revision, format!("id = '{site_id}'\nname = '{name}'")];
    append.tx.execute("INSERT INTO site_revisions VALUES ($1, $2, $3, 0)", description).await.unwrap();
    let kind = event::Kind::SiteApplied(SiteApplied { revision });
    let applied = NewEvent { who: "test", site_id, subject_id: "", effective: None, summary: String::new(), kind };
    append.event(applied).await.unwrap();
    append.commit().await.unwrap();
    context.catch_up().await.unwrap();
}

/// A batch for each time, with a state of each site.
async fn push(context: &Context, times: Range<i64>) {
    for time in times {
        let mut append = Append::begin(context, &[FRAIL]).await.unwrap();
        for site_id in [FRAIL, SOUND] {
            append.push(site_id, &PlantState { time: api::timestamp(time), ..Default::default() });
        }
        append.commit().await.unwrap();
    }
}

/// The outputs for all that is in the journal by now.
async fn sums(context: &Context, query: Query) -> Vec<i64> {
    let up_to_position = Some(journal::head(&context.db, 0).await.unwrap().position);
    let mut sums = Vec::new();
    let note = |reading: Reading| sums.push(reading.value.unwrap() as i64);
    history::for_each(context, Query { up_to_position, ..query }, note).await.unwrap();
    sums
}

fn running_sums(times: impl Iterator<Item = i64>) -> Vec<i64> {
    let add = |sum: &mut i64, time| {
        *sum += time;
        Some(*sum)
    };
    times.scan(0, add).collect()
}

/// Waits until so many sites are set aside.
async fn set_aside(context: &Context, count: usize) -> Vec<SetAside> {
    for _ in 0..3000 {
        let rows = SetAside::all(&context.db).await.unwrap();
        if rows.len() == count {
            return rows;
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    panic!("still not {count} sites set aside");
}

/// Stops the stage, and checks that the site's outputs and its row have counted each of `times` once.
async fn assert_counted_once(directory: &Path, context: Context, site_id: &str, times: impl Iterator<Item = i64>) {
    let expected = running_sums(times);
    assert_eq!(sums(&context, Query::site(site_id)).await, expected);
    context.stop().await;
    let row =
        open(directory).await.db.fetch_optional("SELECT value FROM counters WHERE name = $1", params![site_id]).await;
    assert_eq!(row.unwrap(), expected.last().copied());
}

#[tokio::test(flavor = "multi_thread")]
async fn each_record_counts_once_through_an_outage_and_a_restart() {
    let directory = tempfile::tempdir().unwrap();
    for times in [1..20, 20..40] {
        let context = start(directory.path(), &Sum::default()).await;
        push(&context, times.clone()).await;
        assert_eq!(sums(&context, Query { times: 2..5, ..Query::site(SOUND) }).await, [3, 6, 10]);
        assert_counted_once(directory.path(), context, SOUND, 1..times.end).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_site_that_fails_in_any_step_is_set_aside_alone_and_catches_up_once_mended() {
    for (fault, cause) in [(Fault::Apply, "a bad record"), (Fault::Tick, "a bad tick"), (Fault::Commit, "NOT NULL")] {
        let directory = tempfile::tempdir().unwrap();
        let stage = Sum::default();
        let context = start(directory.path(), &stage).await;
        push(&context, 1..10).await;
        sums(&context, Query::site(FRAIL)).await;
        stage.set_fault(Some(fault));
        push(&context, 10..20).await;
        let aside = set_aside(&context, 1).await.remove(0);
        assert!(aside.site_id == FRAIL && aside.cause.contains(cause), "{aside:?}");

        push(&context, 20..30).await;
        assert_counted_once(directory.path(), context, SOUND, 1..30).await;
        let context = start(directory.path(), &stage).await;
        push(&context, 30..40).await;
        assert!(sums(&context, Query::site(FRAIL)).await.len() < 20, "{fault:?}");
        stage.set_fault(None);
        set_aside(&context, 0).await;
        push(&context, 40..45).await;
        assert_counted_once(directory.path(), context, FRAIL, 1..45).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_new_description_mends_what_failed_under_the_old() {
    let directory = tempfile::tempdir().unwrap();
    let stage = Sum::default();
    stage.set_fault(Some(Fault::Apply));
    let context = start(directory.path(), &stage).await;
    push(&context, 1..20).await;
    set_aside(&context, 1).await;

    // More than one step holds, and all in one batch.
    let mut append = Append::begin(&context, &[FRAIL]).await.unwrap();
    for time in 20..20_000 {
        append.push(FRAIL, &PlantState { time: api::timestamp(time), ..Default::default() });
    }
    append.commit().await.unwrap();
    describe(&context, FRAIL, 2, "mended").await;
    set_aside(&context, 0).await;
    assert_counted_once(directory.path(), context, FRAIL, 1..20_000).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_damaged_state_waits_to_be_mended_and_a_bad_record_for_an_admin() {
    let directory = tempfile::tempdir().unwrap();
    let stage = Sum::default();
    let context = start(directory.path(), &stage).await;
    push(&context, 1..10).await;
    assert_counted_once(directory.path(), context, FRAIL, 1..10).await;

    let set_version = "UPDATE stage_states SET version = $1 WHERE site_id = $2";
    let db = Db::sqlite(&directory.path().join("test.db")).await.unwrap();
    db.execute(set_version, params![99, FRAIL]).await.unwrap();
    stage.set_fault(Some(Fault::Apply));
    let context = start(directory.path(), &stage).await;
    push(&context, 10..20).await;
    let stages_with_a_state = ["archive-readings", "archive-scans", "sum"];
    let aside = set_aside(&context, stages_with_a_state.len()).await;
    assert!(aside.iter().all(|row| row.cause.contains("version 99")), "{aside:?}");
    assert_eq!(sums(&context, Query::site(SOUND)).await, running_sums(1..20));

    db.execute(set_version, params![1, FRAIL]).await.unwrap();
    assert_eq!(set_aside(&context, 1).await[0].stage, "sum");
    let mut tx = context.db.begin().await.unwrap();
    assert!(SetAside::allow_discarding(&mut tx, FRAIL).await.unwrap());
    tx.commit().await.unwrap();
    set_aside(&context, 0).await;
    assert_counted_once(directory.path(), context, FRAIL, (1..20).filter(|time| *time != BAD_RECORD)).await;
}

/// Makes so many readings of each state, as a site with very many points does.
struct Multiply(i64);

impl Stage for Multiply {
    type State = i64;

    fn spec(&self) -> Spec {
        Spec { output: Some(Topic::Readings), ..Spec::new("multiply", &[Topic::Scans], &[Kind::PlantState]) }
    }

    async fn apply(&self, _: &AppliedSite, count: &mut i64, _: &Entry, output: &mut Output<'_>) -> anyhow::Result<()> {
        for _ in 0..self.0 {
            *count += 1;
            output.emit(&Reading { value: Some(*count as f64), ..Default::default() });
        }
        Ok(())
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_batch_that_would_make_too_much_at_once_is_worked_through_in_steps() {
    const STATES: i64 = 11;
    const READINGS: i64 = 20_000;
    let directory = tempfile::tempdir().unwrap();
    let context = open(directory.path()).await;
    describe(&context, FRAIL, 1, "").await;
    let mut append = Append::begin(&context, &[FRAIL]).await.unwrap();
    for _ in 0..STATES {
        append.push(FRAIL, &PlantState::default());
    }
    append.commit().await.unwrap();

    let mut batches = follow(&context, &[Topic::Readings], 0, Place::default());
    run(&context, Multiply(READINGS));
    let mut count = 0;
    while count < STATES * READINGS {
        let batch = batches.recv().await.unwrap().unwrap().remove(0);
        assert!(batch.entries.len() as i64 <= READINGS);
        for entry in batch.entries {
            count += 1;
            assert_eq!(entry.get::<Reading>().unwrap().value, Some(count as f64));
        }
    }
    set_aside(&context, 0).await;
    context.stop().await;
}

#[tokio::test]
async fn the_holder_before_cannot_write() {
    let directory = tempfile::tempdir().unwrap();
    let context = open(directory.path()).await;
    describe(&context, FRAIL, 1, "").await;
    let head = journal::head(&context.db, 0).await.unwrap();
    let old = Lease::take(&context, "sum", 0).await.unwrap().unwrap();
    let new = Lease::take(&context, "sum", 0).await.unwrap().unwrap();
    let mut tx = context.db.begin().await.unwrap();
    assert!(old.advance(&context, &mut tx, head, true).await.is_err());
    new.advance(&context, &mut tx, head, true).await.unwrap();
}

#[tokio::test]
async fn a_reader_trusts_nothing_on_the_bus_that_is_not_next() {
    let directory = tempfile::tempdir().unwrap();
    let context = open(directory.path()).await;
    let mut batches = follow(&context, &[Topic::Scans], 0, Place::default());
    tokio::time::sleep(Duration::from_millis(50)).await;
    let stray = Batch { position: 1, link: 5, previous_link: 4, ..Default::default() };
    context.bus.publish("scans:0", batch::pack([&stray]).into());
    context.bus.publish("scans:0", "not a batch".into());
    // More than the bus keeps, while nobody reads.
    push(&context, 1..201).await;
    for time in 1..201 {
        assert_eq!(batches.recv().await.unwrap().unwrap()[0].entries[0].first_time, time);
    }
}
