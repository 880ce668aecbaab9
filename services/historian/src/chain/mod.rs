//! Records that show tampering.
//!
//! Each large table has a hash chain for each site, in the order written. The site's ledger is one more chain, which
//! holds the digests of its few other records and, in seals, the heads of the rest. So one link of the ledger, its
//! head, vouches for everything written before it.

pub mod ledger;
pub mod retention;
mod settings;
#[cfg(test)]
mod tests;
pub mod verify;

use std::{collections::BTreeMap, fmt, marker::PhantomData, str::FromStr};

use domain::{Micros, site::Period};
use pipeline::{Topic, archive};
use sha2::{Digest, Sha256};
use store::{FromRow, IntoValues, Row, Transaction, Value};

use crate::averages::StoredAverage;

pub type Hash = [u8; 32];

/// A place in a chain. The default lies before its first link.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Head {
    pub sequence: i64,
    pub hash: Hash,
}

impl Head {
    /// When its row was written. See [`archive::dated`].
    fn written(self) -> Micros {
        Micros::from_be_bytes(std::array::from_fn(|index| self.hash[index]))
    }
}

impl FromRow for Head {
    const COLUMNS: &[&str] = &["sequence", "chain"];

    fn from_row(row: &Row) -> store::Result<Self> {
        Ok(Self { sequence: row.get("sequence")?, hash: row.get::<Vec<u8>>("chain")?.try_into().unwrap_or_default() })
    }
}

impl fmt::Display for Head {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}:{}", self.sequence, hex::encode(self.hash))
    }
}

impl FromStr for Head {
    type Err = &'static str;

    /// Spaces are passed over, as a head copied from paper may have been broken across lines.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text: String = text.split_whitespace().collect();
        let parse = |(sequence, hash): (&str, &str)| {
            Some(Self { sequence: sequence.parse().ok()?, hash: hex::decode(hash).ok()?.try_into().ok()? })
        };
        text.split_once(':').and_then(parse).ok_or("a head is a number, a colon and 64 hexadecimal digits")
    }
}

impl serde::Serialize for Head {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> serde::Deserialize<'de> for Head {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

store::row!(
    /// How every row of averages and of the ledger begins.
    struct Numbered {
        site_id: String,
        sequence: i64,
        written: Micros,
    }
);

store::row!(
    /// A row of `chain_heads`.
    struct StoredHead {
        chained: String,
        site_id: String,
        sequence: i64,
        chain: Vec<u8>,
    }
);

impl StoredHead {
    fn new(table: &str, site_id: &str, head: Head) -> Self {
        Self {
            chained: table.to_owned(),
            site_id: site_id.to_owned(),
            sequence: head.sequence,
            chain: head.hash.to_vec(),
        }
    }

    fn head(&self) -> Head {
        Head { sequence: self.sequence, hash: self.chain[..].try_into().unwrap_or_default() }
    }
}

/// A row's values up to its `chain`, and what that must be.
fn link_of<T: IntoValues>(previous: &Hash, numbered: Numbered, content: T) -> (Vec<Value>, Hash) {
    let written = numbered.written;
    let mut values = numbered.into_values();
    values.extend(content.into_values());
    let hash = archive::dated(digest(previous, &values), written);
    (values, hash)
}

/// SHA-256 over `previous` and each value: a zero byte for NULL, or else a one, its length and its bytes.
fn digest(previous: &[u8], values: &[Value]) -> Hash {
    let mut hash = Sha256::new_with_prefix(previous);
    for value in values {
        let mut add = |bytes: &[u8]| {
            hash.update([1]);
            hash.update((bytes.len() as u64).to_be_bytes());
            hash.update(bytes);
        };
        match value {
            Value::Integer(Some(number)) => add(&number.to_be_bytes()),
            // SQLite drops the sign of a zero, and so does adding zero.
            Value::Real(Some(number)) => add(&(number + 0.0).to_be_bytes()),
            Value::Boolean(Some(flag)) => add(&[u8::from(*flag)]),
            Value::Text(Some(text)) => add(text.as_bytes()),
            Value::Bytes(Some(bytes)) => add(bytes),
            _ => hash.update([0]),
        }
    }
    hash.finalize().into()
}

/// A table in which each row has `site_id`, `sequence`, `written` and `chain`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Chained {
    Chunks(Topic),
    Averages(Period),
    Ledger,
}

impl Chained {
    /// All but the ledger.
    pub fn sealed() -> impl Iterator<Item = Self> {
        Topic::ALL.map(Self::Chunks).into_iter().chain(Period::ALL.map(Self::Averages))
    }

    pub fn table(self) -> String {
        match self {
            Self::Chunks(topic) => archive::table(topic),
            Self::Averages(period) => format!("{}_averages", period.as_str()),
            Self::Ledger => "ledger".to_owned(),
        }
    }

    /// An indexed column that rises with `sequence`.
    fn order(self) -> &'static str {
        if matches!(self, Self::Chunks(_)) { "last_position" } else { "sequence" }
    }

    /// All that checking a row takes.
    fn column_list(self) -> String {
        match self {
            Self::Chunks(_) => archive::Chunk::column_list(),
            Self::Averages(_) => <(Numbered, StoredAverage)>::column_list() + ", chain",
            Self::Ledger => <(Numbered, ledger::Link)>::column_list() + ", chain",
        }
    }

    /// The hash that a row should have.
    fn link(self, previous: &Hash, row: &Row) -> store::Result<Hash> {
        Ok(match self {
            Self::Chunks(_) => archive::Chunk::from_row(row)?.chain_after(previous),
            Self::Averages(_) => link_of(previous, Numbered::from_row(row)?, StoredAverage::from_row(row)?).1,
            Self::Ledger => link_of(previous, Numbered::from_row(row)?, ledger::Link::from_row(row)?).1,
        })
    }
}

/// Some sites' chains in one of the historian's own tables, locked until the transaction ends.
pub struct Extension<T> {
    chained: Chained,
    pub written: Micros,
    heads: BTreeMap<String, Head>,
    rows: Vec<Vec<Value>>,
    content: PhantomData<fn(T)>,
}

impl<T: IntoValues> Extension<T> {
    pub async fn begin(tx: &mut Transaction, chained: Chained, sites: &[&str], written: Micros) -> store::Result<Self> {
        let table = chained.table();
        let mut heads: BTreeMap<_, _> = sites.iter().map(|site| (site.to_string(), Head::default())).collect();
        let keys: Vec<Value> = heads.keys().map(Value::from).collect();
        let lock = format!(
            "SELECT {{columns}} FROM chain_heads WHERE chained = '{table}' AND site_id IN ({{keys}})
             ORDER BY site_id {}",
            tx.for_update()
        );
        let mut rows: Vec<StoredHead> = tx.fetch_by_keys(&lock, &keys).await?;
        if rows.len() < keys.len() {
            let starts = heads.iter().map(|(site, head)| StoredHead::new(&table, site, *head)).collect();
            tx.insert_new("chain_heads", starts).await?;
            rows = tx.fetch_by_keys(&lock, &keys).await?;
        }
        for row in rows {
            heads.insert(row.site_id.clone(), row.head());
        }
        Ok(Self { chained, written, heads, rows: Vec::new(), content: PhantomData })
    }

    pub fn head(&self, site: &str) -> Head {
        self.heads[site]
    }

    /// Adds a row, given its columns between `written` and `chain`, for one of the sites named at the beginning.
    pub fn push(&mut self, site: &str, content: T) {
        let head = self.heads.get_mut(site).expect("the site was named to `begin`");
        head.sequence += 1;
        let numbered = Numbered { site_id: site.to_owned(), sequence: head.sequence, written: self.written };
        let (mut row, hash) = link_of(&head.hash, numbered, content);
        head.hash = hash;
        row.push(hash[..].into());
        self.rows.push(row);
    }

    pub async fn finish(self, tx: &mut Transaction) -> store::Result<()> {
        let table = self.chained.table();
        let columns = [Numbered::COLUMNS, T::COLUMNS, &["chain"]].concat();
        tx.insert_values(&table, &columns, self.rows, "").await?;
        let heads = self.heads.iter().map(|(site, head)| StoredHead::new(&table, site, *head)).collect();
        tx.upsert("chain_heads", &["chained", "site_id"], heads).await
    }
}
