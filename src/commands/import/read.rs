//! Reads the whole file into the spool, and keeps count of what it holds for each site and gateway.

use std::{collections::HashMap, mem};

use api::v1::ScanRun;
use domain::{
    Micros,
    time::{CLOCK_SET, MINUTE, now},
};
use jiff::tz::TimeZone;
use table::{Cells, Extremes, Moment, RowOrder, Table, quoted};

use super::{Import, fleet::Fleet, quality::Quality, shape::Shape, spool::Spool};

/// A logger's clock may be this far ahead of ours.
const CLOCK_TOLERANCE: Micros = 5 * MINUTE;
const MAX_SOURCES: usize = 100_000;
const MOST_WORDS: usize = 10;

pub struct Contents {
    pub shape: Shape,
    /// Numbered as in the spool.
    pub sources: Vec<Source>,
    pub spool: Spool,
    pub quality: Quality,
    /// Whether some time was read on its site's clock, as neither it nor the user stated a zone.
    pub has_site_times: bool,
}

/// The rows of one site and gateway.
pub struct Source {
    /// The site's ID if it is known, and otherwise what the file calls it.
    pub site: String,
    /// Empty without a column of gateways.
    pub gateway: String,
    pub zone: TimeZone,
    pub channels: Vec<Channel>,
    /// How many are in the spool.
    pub rows: u64,
    pub in_the_future: LeftOut,
    pub in_1970: LeftOut,
    /// Of the hour that comes twice, where the order of the rows does not tell which.
    pub in_either_hour: LeftOut,
    channels_by_tag: HashMap<String, usize>,
}

/// A column of a wide table, or a tag of a long one.
#[derive(Default)]
pub struct Channel {
    pub name: String,
    /// What a row or a column of units says of it.
    pub unit: String,
    pub numbers: u64,
    pub extremes: Extremes,
    /// How many of its cells are no numbers, and what is wrong with the first.
    pub texts: u64,
    pub first_text: Option<table::Error>,
    /// The first few different ones.
    pub words: Vec<String>,
    /// The first channel of a wide table has this for all.
    order: RowOrder<HeldRow>,
}

struct HeldRow {
    place: Place,
    values: Vec<f64>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub line: u64,
    pub time: Micros,
}

#[derive(Default)]
pub struct LeftOut {
    pub rows: u64,
    pub first: Option<Place>,
}

impl LeftOut {
    fn add(&mut self, place: Place) {
        self.rows += 1;
        self.first = Some(self.first.map_or(place, |first| first.min(place)));
    }
}

impl Channel {
    fn new(name: &str, unit: &str) -> Self {
        Self { name: name.to_owned(), unit: unit.to_owned(), ..Self::default() }
    }

    fn take_unit(&mut self, cells: &Cells, column: usize) -> Result<(), table::Error> {
        let unit = cells.text(column);
        if self.unit.is_empty() {
            unit.clone_into(&mut self.unit);
        } else if !unit.is_empty() && !unit.eq_ignore_ascii_case(&self.unit) {
            let [name, unit, earlier] = [&self.name, unit, &self.unit].map(quoted);
            let advice = "import one unit at a time with --where";
            return Err(cells.error(format!("{name} is in {unit} here, and in {earlier} before; {advice}")));
        }
        Ok(())
    }

    fn take_value(&mut self, cells: &mut Cells, column: usize) -> Result<f64, table::Error> {
        let Some(value) = cells.number(column)? else {
            self.texts += 1;
            self.first_text.get_or_insert_with(|| cells.not_a_number(column));
            let word = cells.text(column);
            if self.words.len() < MOST_WORDS && !self.words.iter().any(|known| known == word) {
                self.words.push(word.to_owned());
            }
            return Ok(f64::NAN);
        };
        if !value.is_nan() {
            self.numbers += 1;
            self.extremes.add(value);
        }
        Ok(value)
    }
}

impl Source {
    /// The channel of the row's first value.
    fn channel_of(&mut self, cells: &Cells, shape: &Shape) -> Result<usize, table::Error> {
        let Some(column) = shape.tag else { return Ok(0) };
        let tag = cells.text(column);
        if let Some(&index) = self.channels_by_tag.get(tag) {
            return Ok(index);
        }
        if tag.is_empty() {
            return Err(cells.error("the row has no tag"));
        }
        if self.channels.len() == ScanRun::MAX_CHANNELS {
            let most = ScanRun::MAX_CHANNELS;
            return Err(cells.error(format!("one gateway has over {most} tags; see --tag-column and --where")));
        }
        self.channels_by_tag.insert(tag.to_owned(), self.channels.len());
        self.channels.push(Channel::new(tag, shape.unit_below(shape.values[0])));
        Ok(self.channels.len() - 1)
    }
}

struct Reader<'a> {
    contents: Contents,
    fleet: &'a Fleet,
    /// By the cells of site and gateway as they are written, and by the site that they mean.
    sources_by_cells: HashMap<[String; 2], usize>,
    /// The row's cells of site and gateway.
    key: [String; 2],
    latest_time: Micros,
    /// Times are rounded to multiples of this.
    step: Micros,
}

pub fn read(table: Table, shape: Shape, fleet: &Fleet, flags: &Import) -> anyhow::Result<Contents> {
    let mut cells = table.cells(shape.values.clone())?;
    let mut values = vec![f64::NAN; shape.values.len()];
    let mut reader = Reader {
        contents: Contents {
            spool: Spool::new(values.len())?,
            shape,
            sources: Vec::new(),
            quality: Quality::new(&flags.shape.good),
            has_site_times: false,
        },
        fleet,
        sources_by_cells: HashMap::new(),
        key: Default::default(),
        latest_time: now() + CLOCK_TOLERANCE,
        step: flags.round.unwrap_or(1),
    };
    while cells.advance()? {
        reader.take_row(&mut cells, &mut values)?;
    }
    reader.contents.has_site_times = cells.has_used_usual_zone();
    reader.settle_repeated_hours()?;
    reader.contents.spool.flush()?;
    Ok(reader.contents)
}

impl Reader<'_> {
    fn take_row(&mut self, cells: &mut Cells, values: &mut [f64]) -> anyhow::Result<()> {
        let index = self.source_of(cells)?;
        let Contents { shape, sources, quality, .. } = &mut self.contents;
        let source = &mut sources[index];
        if self.fleet.is_passed_over(&source.site) {
            return Ok(());
        }
        let first_channel = source.channel_of(cells, shape)?;
        let moment = cells.moment(&source.zone)?;
        if shape.quality.is_none_or(|column| quality.admits(cells.text(column))) {
            for (offset, &column) in shape.values.iter().enumerate() {
                let channel = &mut source.channels[first_channel + offset];
                values[offset] = channel.take_value(cells, column)?;
                if let Some(column) = shape.unit {
                    channel.take_unit(cells, column)?;
                }
            }
        } else {
            values.fill(f64::NAN);
        }
        let order = &mut source.channels[first_channel].order;
        let line = cells.line();
        match moment {
            Moment::Once(time) => {
                order.pass(time);
                self.keep(index, Place { line, time }, first_channel, values)?;
            }
            Moment::Twice { first, second } => {
                order.hold(first, second, HeldRow { place: Place { line, time: first }, values: values.to_vec() });
            }
        }
        Ok(())
    }

    fn keep(&mut self, index: usize, place: Place, first_channel: usize, values: &[f64]) -> std::io::Result<()> {
        let source = &mut self.contents.sources[index];
        if place.time < CLOCK_SET {
            source.in_1970.add(place);
        } else if place.time > self.latest_time {
            source.in_the_future.add(place);
        } else {
            source.rows += 1;
            let time = (place.time + self.step / 2) / self.step * self.step;
            self.contents.spool.push(index, time, first_channel, values)?;
        }
        Ok(())
    }

    fn settle_repeated_hours(&mut self) -> std::io::Result<()> {
        for index in 0..self.contents.sources.len() {
            for channel in 0..self.contents.sources[index].channels.len() {
                let order = mem::take(&mut self.contents.sources[index].channels[channel].order);
                for (time, HeldRow { place, values }) in order.settle() {
                    match time {
                        Some(time) => self.keep(index, Place { time, ..place }, channel, &values)?,
                        None => self.contents.sources[index].in_either_hour.add(place),
                    }
                }
            }
        }
        Ok(())
    }

    fn source_of(&mut self, cells: &Cells) -> Result<usize, table::Error> {
        let Contents { shape, sources, .. } = &mut self.contents;
        for (text, column) in self.key.iter_mut().zip([shape.site, shape.gateway]) {
            column.map_or("", |column| cells.text(column)).clone_into(text);
        }
        if let Some(&index) = self.sources_by_cells.get(&self.key) {
            return Ok(index);
        }
        let [written, gateway] = &self.key;
        if written.is_empty() && shape.site.is_some() {
            return Err(cells.error("the row names no site"));
        }
        if self.sources_by_cells.len() >= MAX_SOURCES {
            return Err(cells.error(format!("over {MAX_SOURCES} sites and gateways; see --site-column and --ignore")));
        }
        let known = shape.site.and_then(|_| self.fleet.site_named(written));
        let site = known.unwrap_or(written);
        let index = *self.sources_by_cells.entry([site.to_owned(), gateway.clone()]).or_insert(sources.len());
        self.sources_by_cells.insert(self.key.clone(), index);
        if index == sources.len() {
            let columns = shape.values.iter().filter(|_| shape.tag.is_none());
            let channel = |&column: &usize| Channel::new(&shape.headers[column], shape.unit_below(column));
            sources.push(Source {
                site: site.to_owned(),
                gateway: gateway.clone(),
                zone: self.fleet.zone(site),
                channels: columns.map(channel).collect(),
                rows: 0,
                in_the_future: LeftOut::default(),
                in_1970: LeftOut::default(),
                in_either_hour: LeftOut::default(),
                channels_by_tag: HashMap::new(),
            });
        }
        Ok(index)
    }
}
