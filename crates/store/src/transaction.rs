use sqlx::{AssertSqlSafe, Postgres, Sqlite};

use crate::{Result, Row, Value, value::query};

/// Many rows go in statements of 1, 2, 4… up to this many, so that few statements are ever prepared.
const MOST_ROWS: usize = 128;

pub struct Transaction(pub(crate) Open);

pub(crate) enum Open {
    Sqlite(sqlx::Transaction<'static, Sqlite>),
    Postgres(sqlx::Transaction<'static, Postgres>),
}

impl Transaction {
    pub fn is_postgres(&self) -> bool {
        matches!(self.0, Open::Postgres(_))
    }

    /// The ending that makes a SELECT lock its rows. SQLite needs none: a transaction there locks everything.
    pub fn for_update(&self) -> &'static str {
        if self.is_postgres() { "FOR UPDATE" } else { "" }
    }

    /// Gives the number of rows changed.
    pub async fn execute(&mut self, sql: &str, parameters: Vec<Value>) -> Result<u64> {
        Ok(match &mut self.0 {
            Open::Sqlite(open) => query!(sql, parameters).execute(&mut **open).await?.rows_affected(),
            Open::Postgres(open) => query!(sql, parameters).execute(&mut **open).await?.rows_affected(),
        })
    }

    pub async fn fetch(&mut self, sql: &str, parameters: Vec<Value>) -> Result<Vec<Row>> {
        Ok(match &mut self.0 {
            Open::Sqlite(open) => {
                query!(sql, parameters).fetch_all(&mut **open).await?.into_iter().map(Row::Sqlite).collect()
            }
            Open::Postgres(open) => {
                query!(sql, parameters).fetch_all(&mut **open).await?.into_iter().map(Row::Postgres).collect()
            }
        })
    }

    pub async fn fetch_optional(&mut self, sql: &str, parameters: Vec<Value>) -> Result<Option<Row>> {
        Ok(self.fetch(sql, parameters).await?.pop())
    }

    /// Runs an INSERT whose `{rows}` stands for the list after VALUES. With an upsert, no two rows may share a key.
    pub async fn insert(&mut self, sql: &str, rows: Vec<Vec<Value>>) -> Result<()> {
        let width = rows.first().map_or(0, Vec::len);
        let mut rows = rows.into_iter();
        while rows.len() > 0 {
            let count = 1 << rows.len().min(MOST_ROWS).ilog2();
            let tuples: Vec<_> = (0..count).map(|row| format!("({})", placeholders(row * width, width))).collect();
            let values = rows.by_ref().take(count).flatten().collect();
            self.execute(&sql.replace("{rows}", &tuples.join(",")), values).await?;
        }
        Ok(())
    }

    /// Runs a query whose `{keys}` stands for the list inside `IN (…)`. Sorted keys are visited in order.
    pub async fn fetch_by_keys(&mut self, sql: &str, keys: &[Value]) -> Result<Vec<Row>> {
        let mut rows = Vec::new();
        for keys in keys.chunks(MOST_ROWS * 4) {
            let count = keys.len().next_power_of_two();
            let padded = keys.iter().cycle().take(count).cloned().collect();
            rows.extend(self.fetch(&sql.replace("{keys}", &placeholders(0, count)), padded).await?);
        }
        Ok(rows)
    }

    pub(crate) async fn script(&mut self, sql: String) -> Result<()> {
        let script = sqlx::raw_sql(AssertSqlSafe(sql));
        match &mut self.0 {
            Open::Sqlite(open) => _ = sqlx::Executor::execute(&mut **open, script).await?,
            Open::Postgres(open) => _ = sqlx::Executor::execute(&mut **open, script).await?,
        }
        Ok(())
    }

    /// Waits until no other process is changing the tables' definitions.
    pub(crate) async fn lock_schema(&mut self) -> Result<()> {
        if self.is_postgres() {
            self.script("SELECT pg_advisory_xact_lock(hashtext('vocfleet schema'))".to_owned()).await?;
        }
        Ok(())
    }

    pub async fn commit(self) -> Result<()> {
        match self.0 {
            Open::Sqlite(open) => open.commit().await?,
            Open::Postgres(open) => open.commit().await?,
        }
        Ok(())
    }
}

fn placeholders(after: usize, count: usize) -> String {
    (after + 1..=after + count).map(|number| format!("${number}")).collect::<Vec<_>>().join(",")
}

#[cfg(test)]
mod tests {
    use crate::{Db, Value, params};

    #[tokio::test]
    async fn many_rows_go_in_and_come_back_by_key() {
        let directory = tempfile::tempdir().unwrap();
        let file = directory.path().join("test.db");
        let mut tx = Db::sqlite(&file).await.unwrap().begin().await.unwrap();
        let rows = (0..700).map(|n| params![format!("n{n}"), n]).collect();
        tx.insert("INSERT INTO counters VALUES {rows}", rows).await.unwrap();
        tx.commit().await.unwrap();

        let mut tx = Db::sqlite(&file).await.unwrap().begin().await.unwrap();
        let keys: Vec<Value> = (100..705).map(|n| format!("n{n}").into()).collect();
        let found = tx.fetch_by_keys("SELECT value FROM counters WHERE name IN ({keys})", &keys).await.unwrap();
        assert_eq!(found.iter().map(|row| row.get::<i64>(0).unwrap()).sum::<i64>(), (100..700).sum::<i64>());
    }
}
