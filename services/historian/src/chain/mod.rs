//! Records that show tampering.
//!
//! Each large table has a hash chain for each site, in the order written. The site's ledger is one more chain, which
//! holds the digests of its few other records and, in seals, the heads of the rest. So one link of the ledger, its
//! head, vouches for everything written before it.

pub mod ledger;
pub mod retention;
#[cfg(test)]
mod tests;
pub mod verify;

use std::{collections::BTreeMap, fmt, str::FromStr};

use domain::{Micros, site::Period};
use pipeline::{Topic, archive};
use sha2::{Digest, Sha256};
use store::{Row, Transaction, Value, params};

use crate::averages;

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

    /// From a row that begins with a sequence number and a hash.
    fn from_row(row: &Row) -> store::Result<Self> {
        Ok(Self { sequence: row.get(0)?, hash: row.get::<Vec<u8>>(1)?.try_into().unwrap_or_default() })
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

/// A table's columns as `name:type`, where the type is the first letter of integer, real, text, flag or bytes.
#[derive(Clone, Copy)]
pub struct Columns(pub &'static str);

impl Columns {
    fn each(self) -> impl Iterator<Item = (&'static str, &'static str)> {
        self.0.split_whitespace().filter_map(|column| column.split_once(':'))
    }

    fn names(self) -> String {
        self.each().map(|(name, _)| name).collect::<Vec<_>>().join(", ")
    }

    /// The values of a row in which these columns begin at `first`.
    fn read(self, row: &Row, first: usize) -> store::Result<Vec<Value>> {
        let read = |((_, kind), column)| match kind {
            "i" => row.get(column).map(Value::Integer),
            "r" => row.get(column).map(Value::Real),
            "t" => row.get(column).map(Value::Text),
            "f" => row.get(column).map(Value::Boolean),
            _ => row.get(column).map(Value::Bytes),
        };
        self.each().zip(first..).map(read).collect()
    }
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

    /// Those that the chain covers.
    fn columns(self) -> Columns {
        match self {
            Self::Chunks(_) => {
                Columns("last_position:i written:i sequence:i first_time:i last_time:i kinds:i records:b")
            }
            Self::Averages(_) => averages::COLUMNS,
            Self::Ledger => Columns("site_id:t sequence:i written:i kind:t record_id:i content:t"),
        }
    }

    /// The hash that a row should have, if its covered columns begin at `first`.
    fn link(self, previous: &Hash, row: &Row, first: usize) -> store::Result<Hash> {
        let Self::Chunks(_) = self else {
            return Ok(archive::dated(digest(previous, &self.columns().read(row, first)?), row.get(first + 2)?));
        };
        let chunk = archive::Chunk {
            last_position: row.get(first)?,
            written: row.get(first + 1)?,
            sequence: row.get(first + 2)?,
            first_time: row.get(first + 3)?,
            last_time: row.get(first + 4)?,
            kinds: row.get(first + 5)?,
            records: row.get(first + 6)?,
        };
        Ok(chunk.chain_after(previous))
    }
}

/// Some sites' chains in one of the historian's own tables, locked until the transaction ends.
pub struct Extension {
    chained: Chained,
    pub written: Micros,
    heads: BTreeMap<String, Head>,
    rows: Vec<Vec<Value>>,
}

impl Extension {
    pub async fn begin(tx: &mut Transaction, chained: Chained, sites: &[&str], written: Micros) -> store::Result<Self> {
        let table = chained.table();
        let mut heads: BTreeMap<_, _> = sites.iter().map(|site| (site.to_string(), Head::default())).collect();
        let keys: Vec<Value> = heads.keys().map(Value::from).collect();
        let lock = format!(
            "SELECT sequence, chain, site_id FROM chain_heads WHERE chained = '{table}' AND site_id IN ({{keys}})
             ORDER BY site_id {}",
            tx.for_update()
        );
        let mut rows = tx.fetch_by_keys(&lock, &keys).await?;
        if rows.len() < keys.len() {
            let starts = heads.iter().map(|(site, head)| params![&table, site, 0, &head.hash[..]]).collect();
            tx.insert("INSERT INTO chain_heads VALUES {rows} ON CONFLICT DO NOTHING", starts).await?;
            rows = tx.fetch_by_keys(&lock, &keys).await?;
        }
        for row in rows {
            heads.insert(row.get(2)?, Head::from_row(&row)?);
        }
        Ok(Self { chained, written, heads, rows: Vec::new() })
    }

    pub fn head(&self, site: &str) -> Head {
        self.heads[site]
    }

    /// Adds a row, given its columns between `written` and `chain`, for one of the sites named at the beginning.
    pub fn push(&mut self, site: &str, values: Vec<Value>) {
        let head = self.heads.get_mut(site).expect("the site was named to `begin`");
        head.sequence += 1;
        let mut row = params![site, head.sequence, self.written];
        row.extend(values);
        head.hash = archive::dated(digest(&head.hash, &row), self.written);
        row.push(head.hash[..].into());
        self.rows.push(row);
    }

    pub async fn finish(self, tx: &mut Transaction) -> store::Result<()> {
        let table = self.chained.table();
        tx.insert(&format!("INSERT INTO {table} VALUES {{rows}}"), self.rows).await?;
        let heads =
            self.heads.iter().map(|(site, head)| params![&table, site, head.sequence, &head.hash[..]]).collect();
        let advance = "INSERT INTO chain_heads VALUES {rows}
                       ON CONFLICT (chained, site_id) DO UPDATE SET sequence = excluded.sequence, chain = excluded.chain";
        tx.insert(advance, heads).await
    }
}
