use std::{
    path::Path,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use api::v1::{PlantState, Reading, SiteApplied, event};
use bus::Bus;
use runtime::{AppliedSite, Context, Deployment};
use store::{Db, params};

use crate::{checkpoint::Lease, history::Query, *};

/// Emits the running sum of the states' times. 13 is a bad record, and 7 meets an outage once.
#[derive(Default)]
struct Sum {
    outage_over: AtomicBool,
}

impl Stage for Sum {
    type State = i64;

    fn spec(&self) -> Spec {
        Spec { output: Some(Topic::Readings), ..Spec::new("sum", &[Topic::Scans], &[Kind::PlantState]) }
    }

    async fn apply(
        &self,
        _: &AppliedSite,
        sum: &mut i64,
        entry: &Entry,
        output: &mut Output<'_>,
    ) -> anyhow::Result<()> {
        assert_ne!(entry.first_time, 13, "a bad record");
        *sum += entry.first_time;
        if entry.first_time == 7 && !self.outage_over.swap(true, Ordering::Relaxed) {
            return Err(tonic::Status::unavailable("an outage").into());
        }
        output.emit(&Reading {
            value: Some(*sum as f64),
            time: api::timestamp(entry.first_time),
            ..Default::default()
        });
        Ok(())
    }
}

async fn open(directory: &Path) -> Context {
    let db = Db::sqlite(&directory.join("test.db")).await.unwrap();
    Context::open(db, Bus::in_process(), Deployment::Whole, 1).await.unwrap()
}

async fn add_site(context: &Context) {
    let mut append = Append::begin(context, &["a"]).await.unwrap();
    append.tx.execute("INSERT INTO sites VALUES ('a', 'default', 'a', FALSE, FALSE, 1)", params![]).await.unwrap();
    append.tx.execute("INSERT INTO site_revisions VALUES ('a', 1, $1, 0)", params!["id = 'a'"]).await.unwrap();
    let kind = event::Kind::SiteApplied(SiteApplied { revision: 1 });
    let applied = NewEvent { who: "test", site_id: "a", subject_id: "", effective: None, summary: String::new(), kind };
    append.event(applied).await.unwrap();
    append.commit().await.unwrap();
}

async fn push(context: &Context, times: std::ops::Range<i64>) -> i64 {
    let mut position = 0;
    for time in times {
        let mut append = Append::begin(context, &["a"]).await.unwrap();
        position = append.push("a", &PlantState { time: api::timestamp(time), ..Default::default() });
        append.commit().await.unwrap();
    }
    position
}

async fn sums(context: &Context, query: Query) -> Vec<i64> {
    let mut sums = Vec::new();
    history::for_each(context, query, |reading: Reading| sums.push(reading.value.unwrap() as i64)).await.unwrap();
    sums
}

#[tokio::test]
async fn each_record_counts_once_through_an_outage_a_bad_record_and_a_restart() {
    let directory = tempfile::tempdir().unwrap();
    let mut last = 0;
    for times in [1..20, 20..40] {
        let context = open(directory.path()).await;
        if last == 0 {
            add_site(&context).await;
        }
        archive::start(&context).await.unwrap();
        run(&context, Sum::default());
        last = push(&context, times.clone()).await;

        let all = Query { up_to_position: Some(last), ..Query::site("a") };
        let running_sums = (1..times.end).filter(|time| *time != 13).scan(0, |sum, time| {
            *sum += time;
            Some(*sum)
        });
        assert_eq!(sums(&context, all.clone()).await, running_sums.collect::<Vec<_>>());
        assert_eq!(sums(&context, Query { times: 2..5, ..all }).await, [3, 6, 10]);
        context.stop().await;
    }
}

#[tokio::test]
async fn the_holder_before_cannot_write() {
    let directory = tempfile::tempdir().unwrap();
    let context = open(directory.path()).await;
    add_site(&context).await;
    let head = journal::head(&context.db, 0).await.unwrap();
    let mut old = Lease::take(&context, "sum", 0).await.unwrap().unwrap();
    let mut new = Lease::take(&context, "sum", 0).await.unwrap().unwrap();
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
    context.bus.publish("scans:0", batch::pack(&[stray]).into());
    context.bus.publish("scans:0", "not a batch".into());
    // More than the bus keeps, while nobody reads.
    push(&context, 1..201).await;
    for time in 1..201 {
        assert_eq!(batches.recv().await.unwrap().unwrap()[0].entries[0].first_time, time);
    }
}
