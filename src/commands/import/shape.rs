//! What each of a file's columns is for.

use anyhow::{bail, ensure};
use api::v1::ScanRun;
use table::{Table, is_data, names};

use super::{fleet::Fleet, units::stated_unit};

const COLUMNS: &str = "Columns";

/// Each list is in the order of preference, and spelled as [`names::plain`] spells it.
const SITE_NAMES: &[&str] = &["siteid", "site", "sitecode", "sitename", "shopid", "shop", "facilityid", "facility"];
const GATEWAY_NAMES: &[&str] = &["gatewayid", "gateway"];
const TAG_NAMES: &[&str] =
    &["tag", "tagname", "tagid", "tagpath", "channel", "channelname", "channelid", "varname", "entityid"];
/// These make a table long only if their column holds text.
const VAGUE_TAG_NAMES: &[&str] = &[
    "signal",
    "signalname",
    "parameter",
    "parametername",
    "variable",
    "metric",
    "quantity",
    "measurement",
    "sensor",
    "sensorid",
    "name",
    "point",
    "pointname",
    "item",
    "field",
    "key",
];
const VALUE_NAMES: &[&str] =
    &["value", "val", "tagvalue", "varvalue", "reading", "result", "wert", "messwert", "valeur", "valor"];
const QUALITY_NAMES: &[&str] = &["quality", "dataquality", "qualitycode", "validity", "qc", "qccode", "qualität"];
/// In a wide table these are more likely channels.
const VAGUE_QUALITY_NAMES: &[&str] = &["status", "statuscode", "flag", "valid"];
const UNIT_NAMES: &[&str] = &["unit", "units", "uom", "einheit"];

#[derive(clap::Args)]
pub struct ShapeFlags {
    /// The column of each row's site, by ID or name [default: found by its name or its cells]
    #[arg(long, value_name = "COL", help_heading = COLUMNS)]
    site_column: Option<String>,
    /// In a long table, the column that names each row's channel [default: found by name]
    #[arg(long, value_name = "COL", help_heading = COLUMNS)]
    tag_column: Option<String>,
    /// In a long table, the column of values [default: found by name]
    #[arg(long, value_name = "COL", help_heading = COLUMNS)]
    value_column: Option<String>,
    /// The column that marks rows as good or bad [default: found by name]
    #[arg(long, value_name = "COL", help_heading = COLUMNS)]
    quality_column: Option<String>,
    /// What that column holds in good rows; may be repeated. Other rows are stored without values [default: Good, OK, 192 and the like]
    #[arg(long, value_name = "CODE", allow_hyphen_values = true, help_heading = COLUMNS)]
    pub good: Vec<String>,
    /// Leave out this column or tag; may be repeated
    #[arg(long, value_name = "COL", help_heading = COLUMNS)]
    pub ignore: Vec<String>,
}

pub struct Shape {
    pub headers: Vec<String>,
    /// The row of units below them, if there is one.
    units: Vec<String>,
    pub site: Option<usize>,
    pub gateway: Option<usize>,
    /// Only in a long table.
    pub tag: Option<usize>,
    pub unit: Option<usize>,
    pub quality: Option<usize>,
    /// One for each channel of a wide table, and just one in a long table.
    pub values: Vec<usize>,
    /// The further columns of a long table.
    pub unread: Vec<usize>,
}

/// A table, and those of its columns that have no use yet.
struct Search<'a> {
    table: &'a mut Table,
    free: Vec<usize>,
}

impl Search<'_> {
    /// The free columns that have one of `usual_names`, perhaps with a unit after it.
    fn named(&self, usual_names: &[&str]) -> Vec<usize> {
        let found = usual_names.iter().flat_map(|name| names::matches(self.table.headers(), name));
        found.filter(|column| self.free.contains(column)).collect()
    }

    /// The column that the user named, or else the first with a usual name.
    fn find(&self, flag: Option<&str>, usual_names: &[&str]) -> anyhow::Result<Option<usize>> {
        match flag {
            Some(name) => Ok(Some(self.table.find(name)?)),
            None => Ok(self.named(usual_names).first().copied()),
        }
    }

    /// The first of `columns` whose first cells are all text that passes `test`.
    fn holding_text(&mut self, columns: Vec<usize>, test: impl Fn(&str) -> bool) -> anyhow::Result<Option<usize>> {
        for (column, cells) in columns.iter().zip(self.table.first_cells(&columns)?) {
            if !cells.is_empty() && cells.iter().all(|cell| !is_data(cell) && test(cell)) {
                return Ok(Some(*column));
            }
        }
        Ok(None)
    }

    fn take(&mut self, column: Option<usize>) -> Option<usize> {
        self.free.retain(|free| Some(*free) != column);
        column
    }

    /// The columns of tags and of values, if the table is long.
    fn tag_and_value(&mut self, flags: &ShapeFlags) -> anyhow::Result<Option<[usize; 2]>> {
        let mut value = self.find(flags.value_column.as_deref(), VALUE_NAMES)?;
        let mut tag = self.find(flags.tag_column.as_deref(), TAG_NAMES)?;
        if tag.is_none() && value.is_some() {
            tag = self.holding_text(self.named(VAGUE_TAG_NAMES), |_| true)?;
        }
        let is_asked_for = flags.tag_column.is_some() || flags.value_column.is_some();
        // Of two columns, one of text beside the values holds the tags, and one beside the tags the values.
        if let [first, second] = self.free[..] {
            let other = |known: usize| if known == first { second } else { first };
            match (tag, value) {
                (Some(known), None) => value = Some(other(known)),
                (None, Some(known)) if is_asked_for => tag = Some(other(known)),
                _ => {}
            }
        }
        match (tag, value) {
            (Some(tag), Some(value)) if tag != value => Ok(Some([tag, value])),
            _ if is_asked_for => bail!("a long table needs two columns: name both --tag-column and --value-column"),
            _ => Ok(None),
        }
    }
}

impl Shape {
    pub fn find(table: &mut Table, flags: &ShapeFlags, fleet: &Fleet) -> anyhow::Result<Self> {
        let headers = table.headers().to_vec();
        let units = table.units()?;
        let mut taken = table.time_columns()?;
        taken.extend(flags.ignore.iter().flat_map(|name| names::matches(&headers, name)));
        let free = (0..headers.len()).filter(|column| !headers[*column].is_empty() && !taken.contains(column));
        let mut search = Search { table, free: free.collect() };

        let gateway = search.take(search.find(None, GATEWAY_NAMES)?);
        let mut site = search.take(search.find(flags.site_column.as_deref(), SITE_NAMES)?);
        if site.is_none() {
            let found = search.holding_text(search.free.clone(), |cell| fleet.site_named(cell).is_some())?;
            site = search.take(found);
        }
        let mut quality = search.take(search.find(flags.quality_column.as_deref(), QUALITY_NAMES)?);
        let Some([tag, value]) = search.tag_and_value(flags)? else {
            let unit = search.holding_text(search.named(UNIT_NAMES), |cell| stated_unit(cell).is_some())?;
            search.take(unit);
            let values = search.free;
            let most = ScanRun::MAX_CHANNELS;
            ensure!(!values.is_empty(), "the file has no column of values beside its times");
            ensure!(values.len() <= most, "the file has {} channels, where the limit is {most}", values.len());
            return Ok(Self { headers, units, site, gateway, tag: None, unit, quality, values, unread: Vec::new() });
        };
        search.take(Some(tag));
        search.take(Some(value));
        let unit = search.take(search.find(None, UNIT_NAMES)?);
        if quality.is_none() {
            quality = search.take(search.find(None, VAGUE_QUALITY_NAMES)?);
        }
        Ok(Self {
            headers,
            units,
            site,
            gateway,
            tag: Some(tag),
            unit,
            quality,
            values: vec![value],
            unread: search.free,
        })
    }

    /// What the row of units has in a column. A repeated header is no unit.
    pub fn unit_below(&self, column: usize) -> &str {
        self.units.get(column).filter(|cell| **cell != self.headers[column]).map_or("", String::as_str)
    }

    /// Whether these are the columns of `vocfleet export scans`, whose rows are what a gateway really sent.
    pub fn is_export(&self) -> bool {
        self.headers[0] == "time" && self.headers[self.headers.len() - 1] == "gateway" && self.tag.is_none()
    }
}
