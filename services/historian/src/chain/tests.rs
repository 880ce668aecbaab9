use std::sync::Arc;

use bus::Bus;
use domain::time::{DAY, now};
use runtime::{AppliedSite, Context, Deployment};
use store::{Db, params};

use super::{retention::Retention, verify::verify, *};
use crate::reports;

struct Books {
    context: Context,
    site: Arc<AppliedSite>,
    _directory: tempfile::TempDir,
}

impl Books {
    /// A site that was described seven years ago, and has had an hour's average in each year since.
    async fn new() -> Self {
        let directory = tempfile::tempdir().unwrap();
        let db = Db::sqlite(&directory.path().join("test.db")).await.unwrap();
        let context = Context::open(db, Bus::in_process(), Deployment::Whole, 1).await.unwrap();
        let years_ago = |years: i64| now() - years * 365 * DAY;
        let mut tx = context.db.begin().await.unwrap();
        tx.execute("INSERT INTO sites VALUES ('a', 'default', 'a', FALSE, FALSE, 1)", params![]).await.unwrap();
        let described = params!["id = 'a'", years_ago(7)];
        tx.execute("INSERT INTO site_revisions VALUES ('a', 1, $1, $2)", described).await.unwrap();
        let mut links = Extension::begin(&mut tx, Chained::Ledger, &["a"], years_ago(7)).await.unwrap();
        ledger::DESCRIPTION.note(&mut tx, &mut links, "a", 1).await.unwrap();
        links.finish(&mut tx).await.unwrap();
        for years in (0..8).rev() {
            add_hour(&mut tx, years_ago(years), 1.0).await;
        }
        tx.commit().await.unwrap();
        let site = context.sites.current("a").await.unwrap().unwrap();
        Self { context, site, _directory: directory }
    }

    async fn check(&self, head: &str) -> api::v1::VerifyRecordsResponse {
        verify(&self.context, &Retention::from_env().unwrap(), &self.site, head.parse().ok()).await.unwrap()
    }

    async fn run(&self, sql: &str) {
        assert!(self.context.db.execute(sql, params![]).await.unwrap() > 0, "{sql}");
    }
}

async fn add_hour(tx: &mut Transaction, written: Micros, mean: f64) {
    let mut tally = emissions::Tally::default();
    tally.add(&emissions::Sample { value: Some(mean), low: Some(-0.0), ..Default::default() });
    let average = emissions::Average::of_minute(emissions::Span::default(), &tally, &Default::default());
    let revision = emissions::Revision::new(average, Default::default());
    let mut rows = Extension::begin(tx, Chained::Averages(Period::Hour), &["a"], written).await.unwrap();
    rows.push("a", crate::averages::StoredAverage::new("stack", revision));
    rows.finish(tx).await.unwrap();
}

#[tokio::test]
async fn retention_leaves_an_anchor_from_which_the_rest_is_still_checked() {
    let books = Books::new().await;
    let head = books.check("").await.head;
    Retention::from_env().unwrap().apply(&books.context, now()).await.unwrap();

    let found = books.check(&head).await;
    assert_eq!(found.problems, [""; 0]);
    assert!(found.anchors[1].starts_with("hour_averages: retention removed the first 2,"), "{found:?}");
    assert!(found.anchors[0].starts_with("ledger: retention removed the first 1,"), "{found:?}");
    assert_eq!(books.context.db.fetch_rows("SELECT 1 FROM hour_averages", params![]).await.unwrap().len(), 6);

    let issue = async |years_ago: i64| {
        let month = emissions::Month::of(now() - years_ago * 365 * DAY, &books.site.timezone).to_string();
        reports::issue(&books.context, &reports::Owner::of_site(books.site.clone()), &month, "test").await
    };
    assert!(issue(6).await.unwrap_err().message().contains("retention has removed hour averages"));
    issue(2).await.unwrap();

    books.run("DELETE FROM hour_averages WHERE sequence = 3").await;
    assert_eq!(books.check("").await.problems, ["hour_averages: record 3 was removed"]);
}

#[tokio::test]
async fn what_a_shorter_setting_removed_is_no_tampering_once_it_is_raised() {
    let books = Books::new().await;
    let head = books.check("").await.head;
    let usual = Retention::from_env().unwrap();
    let mut shorter = usual.clone();
    shorter.0.iter_mut().filter(|(chained, _)| *chained != Chained::Ledger).for_each(|(_, kept)| *kept = 400 * DAY);
    shorter.apply(&books.context, now()).await.unwrap();
    usual.note_settings(&books.context).await.unwrap();

    let found = books.check(&head).await;
    assert_eq!(found.problems, [""; 0]);
    assert!(found.anchors[1].contains("were removed under a setting of 400 days"), "{found:?}");

    books.run("UPDATE ledger SET content = REPLACE(content, '400', '1') WHERE kind = 'retention'").await;
    let [problem] = &books.check("").await.problems[..] else { panic!("one problem") };
    assert!(problem.starts_with("the retention settings' ledger: record 1") && problem.ends_with("was changed"));
}

#[tokio::test]
async fn an_anchor_over_records_that_are_to_be_kept_is_found() {
    let books = Books::new().await;
    let sixth =
        books.context.db.fetch_one("SELECT sequence, chain FROM hour_averages WHERE sequence = 6", params![]).await;
    let forged = ledger::Anchor { last: sixth.unwrap(), before: 1, made: now() };
    let anchors = serde_json::to_string(&ledger::Anchors::from([("hour_averages".to_owned(), forged)])).unwrap();
    let mut tx = books.context.db.begin().await.unwrap();
    let mut links = ledger::open(&mut tx, &["a"]).await.unwrap();
    links.push("a", ledger::Link::new(ledger::ANCHORS, 0, anchors));
    links.finish(&mut tx).await.unwrap();
    tx.commit().await.unwrap();
    books.run("DELETE FROM hour_averages WHERE sequence <= 6").await;

    let [problem] = &books.check("").await.problems[..] else { panic!("one problem") };
    assert!(problem.ends_with("were removed, though 1860 days are to be kept"), "{problem}");
}

#[tokio::test]
async fn only_a_head_from_before_exposes_chains_that_were_rewritten_throughout() {
    let books = Books::new().await;
    let head = books.check("").await.head;
    assert_eq!(books.check(&head).await.head, head, "nothing has been written since");

    let cut = async |table: &str, keep: i64| {
        books.run(&format!("DELETE FROM {table} WHERE sequence > {keep}")).await;
        let end = format!("(SELECT chain FROM {table} WHERE sequence = {keep})");
        books.run(&format!("UPDATE chain_heads SET sequence = {keep}, chain = {end} WHERE chained = '{table}'")).await;
    };
    cut("hour_averages", 7).await;
    let mut tx = books.context.db.begin().await.unwrap();
    add_hour(&mut tx, now(), 0.5).await;
    tx.commit().await.unwrap();
    assert_eq!(books.check("").await.problems, ["hour_averages: the chain up to record 8 does not match a seal"]);

    cut("ledger", 1).await;
    assert_eq!(books.check(&head).await.problems, ["ledger: record 2 was removed"]);
    assert_eq!(books.check("").await.problems, [""; 0]);
    assert_eq!(books.check(&head).await.problems, ["ledger: the chain up to record 2 does not match the given head"]);
}
