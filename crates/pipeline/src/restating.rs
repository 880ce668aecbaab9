//! How far each point's restatement has got, as rows, for whoever must wait for it.

use domain::Micros;
use store::{Db, Transaction, params};

store::row!(
    pub struct Restating {
        pub site_id: String,
        pub point_id: String,
        /// The readings from this time on may yet change. `None` if none will.
        pub pending_from: Option<Micros>,
        pub reason: String,
        /// In the journal, of the latest readings that were restated.
        pub position: i64,
    }
);

impl Restating {
    pub async fn of_site(db: &Db, site_id: &str) -> store::Result<Vec<Self>> {
        db.fetch("SELECT {columns} FROM restatements WHERE site_id = $1 ORDER BY point_id", params![site_id]).await
    }

    pub async fn save(tx: &mut Transaction, rows: Vec<Self>) -> store::Result<()> {
        tx.upsert("restatements", &["site_id", "point_id"], rows).await
    }
}
