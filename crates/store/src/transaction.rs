use crate::{FromRow, IntoValues, Result, Row, Value, connection::Connection};

/// Many rows go in statements of 1, 2, 4… up to this many, so that few statements are ever prepared.
const MOST_ROWS: usize = 128;
const MOST_KEYS: usize = 512;

pub struct Transaction(Connection);

impl Transaction {
    pub(crate) async fn begin(mut connection: Connection) -> Result<Self> {
        connection.is_in_transaction = true;
        let begin = if connection.is_postgres() { "BEGIN" } else { "BEGIN IMMEDIATE" };
        connection.script(begin).await?;
        Ok(Self(connection))
    }

    /// The ending that makes a SELECT lock its rows. SQLite needs none: a transaction there locks everything.
    pub fn for_update(&self) -> &'static str {
        if self.0.is_postgres() { "FOR UPDATE" } else { "" }
    }

    /// Gives the number of rows changed.
    pub async fn execute(&mut self, sql: &str, parameters: Vec<Value>) -> Result<u64> {
        self.0.execute(sql, parameters).await
    }

    /// `{columns}` in the query stands for those of `T`.
    pub async fn fetch<T: FromRow>(&mut self, sql: &str, parameters: Vec<Value>) -> Result<Vec<T>> {
        self.0.fetch(sql, parameters).await
    }

    pub async fn fetch_optional<T: FromRow>(&mut self, sql: &str, parameters: Vec<Value>) -> Result<Option<T>> {
        Ok(self.fetch(sql, parameters).await?.pop())
    }

    /// For a query that always gives a row.
    pub async fn fetch_one<T: FromRow>(&mut self, sql: &str, parameters: Vec<Value>) -> Result<T> {
        Ok(self.fetch_optional(sql, parameters).await?.ok_or(sqlx::Error::RowNotFound)?)
    }

    /// For rows whose type is not known until the program runs.
    pub async fn fetch_rows(&mut self, sql: &str, parameters: Vec<Value>) -> Result<Vec<Row>> {
        self.0.fetch_rows(sql, parameters).await
    }

    /// Whether the query gives any row.
    pub async fn exists(&mut self, sql: &str, parameters: Vec<Value>) -> Result<bool> {
        Ok(!self.fetch_rows(sql, parameters).await?.is_empty())
    }

    /// Runs a query whose `{keys}` stands for the list inside `IN (…)`. Sorted keys are visited in order.
    pub async fn fetch_by_keys<T: FromRow>(&mut self, sql: &str, keys: &[Value]) -> Result<Vec<T>> {
        let mut rows = Vec::new();
        for keys in keys.chunks(MOST_KEYS) {
            let count = keys.len().next_power_of_two();
            let padded = keys.iter().cycle().take(count).cloned().collect();
            rows.extend(self.fetch::<T>(&sql.replace("{keys}", &self.placeholders(0, count)), padded).await?);
        }
        Ok(rows)
    }

    pub async fn insert<T: IntoValues>(&mut self, table: &str, rows: Vec<T>) -> Result<()> {
        self.insert_with(table, rows, "").await.map(drop)
    }

    /// Leaves out rows whose key is taken, and gives the number of the others.
    pub async fn insert_new<T: IntoValues>(&mut self, table: &str, rows: Vec<T>) -> Result<u64> {
        self.insert_with(table, rows, "ON CONFLICT DO NOTHING").await
    }

    /// Inserts rows, or updates those whose `key` is taken. No two of them may share one.
    pub async fn upsert<T: IntoValues>(&mut self, table: &str, key: &[&str], rows: Vec<T>) -> Result<()> {
        let others = T::COLUMNS.iter().filter(|column| !key.contains(column));
        let updates: Vec<_> = others.map(|column| format!("{column} = excluded.{column}")).collect();
        let on_conflict = format!("ON CONFLICT ({}) DO UPDATE SET {}", key.join(", "), updates.join(", "));
        self.insert_with(table, rows, &on_conflict).await.map(drop)
    }

    /// Inserts rows with an `ON CONFLICT` clause, and gives the number of rows changed.
    pub async fn insert_with<T: IntoValues>(&mut self, table: &str, rows: Vec<T>, on_conflict: &str) -> Result<u64> {
        let rows = rows.into_iter().map(T::into_values).collect();
        self.insert_values(table, T::COLUMNS, rows, on_conflict).await
    }

    /// As [`Self::insert_with`], for rows that are put together from several parts.
    pub async fn insert_values(
        &mut self,
        table: &str,
        columns: &[&str],
        rows: Vec<Vec<Value>>,
        on_conflict: &str,
    ) -> Result<u64> {
        let width = columns.len();
        let mut rows = rows.into_iter();
        let mut changed = 0;
        while rows.len() > 0 {
            let count = 1 << rows.len().min(MOST_ROWS).ilog2();
            let tuples: Vec<_> = (0..count).map(|row| format!("({})", self.placeholders(row * width, width))).collect();
            let sql = format!("INSERT INTO {table} ({}) VALUES {} {on_conflict}", columns.join(", "), tuples.join(","));
            changed += self.execute(&sql, rows.by_ref().take(count).flatten().collect()).await?;
        }
        Ok(changed)
    }

    /// Begins a part that can be undone alone. [`Self::keep_part`] or [`Self::undo_part`] ends it.
    pub async fn begin_part(&mut self) -> Result<()> {
        self.script("SAVEPOINT part").await
    }

    pub async fn keep_part(&mut self) -> Result<()> {
        self.script("RELEASE SAVEPOINT part").await
    }

    pub async fn undo_part(&mut self) -> Result<()> {
        self.script("ROLLBACK TO SAVEPOINT part; RELEASE SAVEPOINT part").await
    }

    fn placeholders(&self, after: usize, count: usize) -> String {
        // sqlx asks SQLite for each parameter's name, and among numbered ones each answer takes a linear search.
        if !self.0.is_postgres() {
            return vec!["?"; count].join(",");
        }
        (after + 1..=after + count).map(|number| format!("${number}")).collect::<Vec<_>>().join(",")
    }

    pub(crate) async fn script(&mut self, sql: &str) -> Result<()> {
        self.0.script(sql).await
    }

    /// Waits until no other process is changing the tables' definitions.
    pub(crate) async fn lock_schema(&mut self) -> Result<()> {
        if self.0.is_postgres() {
            self.script("SELECT pg_advisory_xact_lock(hashtext('vocfleet schema'))").await?;
        }
        Ok(())
    }

    pub async fn commit(mut self) -> Result<()> {
        self.script("COMMIT").await?;
        self.0.is_in_transaction = false;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use crate::{Db, Value, params};

    crate::row!(
        struct Counter {
            value: i64,
            name: String,
        }
    );

    fn counter(value: i64) -> Counter {
        Counter { name: format!("n{value}"), value }
    }

    #[tokio::test]
    async fn many_rows_go_in_and_come_back_by_name_past_a_new_column() {
        let directory = tempfile::tempdir().unwrap();
        let db = Db::sqlite(&directory.path().join("test.db")).await.unwrap();
        db.execute("ALTER TABLE counters ADD COLUMN later TEXT", params![]).await.unwrap();
        let mut tx = db.begin().await.unwrap();
        tx.insert("counters", (0..700).map(counter).collect()).await.unwrap();

        let keys: Vec<Value> = (100..705).map(|n| format!("n{n}").into()).collect();
        let sql = "SELECT {columns} FROM counters WHERE name IN ({keys})";
        let found: Vec<Counter> = tx.fetch_by_keys(sql, &keys).await.unwrap();
        assert_eq!(found.iter().map(|row| row.value).sum::<i64>(), (100..700).sum::<i64>());
    }

    #[tokio::test]
    async fn a_refused_part_is_undone_alone_and_a_dropped_transaction_whole() {
        let directory = tempfile::tempdir().unwrap();
        let db = Db::sqlite(&directory.path().join("test.db")).await.unwrap();
        let mut tx = db.begin().await.unwrap();
        tx.insert("counters", vec![counter(1)]).await.unwrap();
        tx.begin_part().await.unwrap();
        tx.insert("counters", vec![counter(2)]).await.unwrap();
        assert!(tx.insert("counters", vec![counter(1)]).await.unwrap_err().is_about_data());
        tx.undo_part().await.unwrap();
        tx.commit().await.unwrap();

        db.begin().await.unwrap().insert("counters", vec![counter(3)]).await.unwrap();
        let sql = "SELECT value FROM counters WHERE name LIKE 'n%'";
        assert_eq!(db.begin().await.unwrap().fetch::<i64>(sql, params![]).await.unwrap(), [1]);
    }
}
