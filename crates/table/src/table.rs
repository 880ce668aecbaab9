//! A file whose header has been found.

use std::{
    fs::File,
    io::{self, Cursor, Read},
    path::Path,
};

use crate::{
    Cells, Columns, Error, Options, Rows, Series,
    clock::Clock,
    error::{EMPTY_FILE, quoted},
    layout,
    limits::Limits,
    names, number,
    source::{Bytes, Record, Source},
    time_column::{self, TimeColumn},
};

pub struct Table {
    pub(crate) source: Source,
    pub(crate) headers: Vec<String>,
    pub(crate) options: Options,
    timed: bool,
    /// The offset from UTC that a title row mentions.
    title_offset: Option<i32>,
}

impl Table {
    /// Opens a file, or standard input for `-`.
    pub fn open(path: &Path, options: &Options) -> Result<Self, Error> {
        Self::open_through(path, options, |bytes| bytes)
    }

    /// As [`Self::open`], with the bytes passing through a reader of the caller's, such as one that shows progress.
    pub fn open_through<R: Read + Send + 'static>(
        path: &Path,
        options: &Options,
        through: impl FnOnce(Box<dyn Read + Send>) -> R,
    ) -> Result<Self, Error> {
        if path == Path::new("-") {
            return Self::new("standard input", Box::new(through(Box::new(io::stdin()))), options, Limits::LOCAL);
        }
        let file = path.display().to_string();
        let bytes = File::open(path).map_err(|cause| Error::new(&file, cause))?;
        Self::new(&file, Box::new(through(Box::new(bytes))), options, Limits::LOCAL)
    }

    /// Opens an upload, which messages call `file`. It may take far less memory than a local file.
    pub fn from_bytes(file: &str, bytes: Vec<u8>, options: &Options) -> Result<Self, Error> {
        Self::new(file, Box::new(Cursor::new(bytes)), options, Limits::UPLOAD)
    }

    pub(crate) fn new(file: &str, bytes: Bytes, options: &Options, limits: Limits) -> Result<Self, Error> {
        let mut source = Source::new(file, bytes, options, limits)?;
        let sample = source.sample(layout::SAMPLE_RECORDS)?;
        if sample.is_empty() {
            return Err(Error::new(file, EMPTY_FILE));
        }
        let header = layout::header(&sample);
        let (mut record, mut title_offset) = (Record::default(), None);
        for index in 0.. {
            if (header.is_none() && options.header_line.is_none()) || !source.advance(&mut record)? {
                return Err(Error::new(file, "no header row names the columns; add one, or pass --header-line"));
            }
            if options.header_line.map_or(header == Some(index), |line| record.line >= line) {
                break;
            }
            title_offset = title_offset.or_else(|| record.iter().find_map(time_column::stated_offset));
        }
        let headers = record.iter().map(|name| name.trim_matches('"').to_owned()).collect();
        Ok(Self { source, headers, options: options.clone(), timed: true, title_offset })
    }

    /// For a table that needs no time column: every row's time is 0, and rows keep their order.
    pub fn untimed(self) -> Self {
        Self { timed: false, ..self }
    }

    pub fn headers(&self) -> &[String] {
        &self.headers
    }

    /// Whether an optional column is there, or the user has said which one it is.
    pub fn has(&self, name: &str) -> bool {
        self.alias(name).is_some() || !names::matches(&self.headers, name).is_empty()
    }

    /// The named columns a row at a time, in the file's order. No row's values depend on a later row's.
    pub fn rows(self, names: &[impl AsRef<str>]) -> Result<Rows, Error> {
        Ok(self.select(names)?.streaming())
    }

    /// Any cell of each row, for a caller that sorts the rows itself. Numbers are expected in `number_columns`.
    pub fn cells(mut self, number_columns: Vec<usize>) -> Result<Cells, Error> {
        let clock = self.clock("in each site's own zone")?;
        Ok(Cells::new(self.select_by_position(number_columns, Some(clock))?))
    }

    /// The column that holds the time, or the two that hold the date and the time of day.
    pub fn time_columns(&mut self) -> Result<Vec<usize>, Error> {
        Ok(match self.time_column()? {
            TimeColumn::Calendar { date, time_of_day: Some(time_of_day) } => vec![date, time_of_day],
            column => vec![column.first()],
        })
    }

    /// Each column's cells in the first rows, but for those that stand for no value.
    pub fn first_cells(&mut self, columns: &[usize]) -> Result<Vec<Vec<String>>, Error> {
        let time = self.time_column()?.first();
        let mut sample = self.source.sample(layout::SAMPLE_RECORDS)?;
        sample.retain(|record| layout::is_data(record.cell(time)));
        let cells_of = |&column: &usize| {
            let cells = sample.iter().map(|record| record.cell(column));
            cells.filter(|cell| !number::word(cell).is_some_and(f64::is_nan)).map(str::to_owned).collect()
        };
        Ok(columns.iter().map(cells_of).collect())
    }

    /// The cells of a row of text right below the header, such as one of units. Empty if there is none.
    pub fn units(&mut self) -> Result<Vec<String>, Error> {
        let sample = self.source.sample(layout::SAMPLE_RECORDS)?;
        let row = sample.first().filter(|record| !record.iter().any(layout::is_data));
        Ok(row.iter().flat_map(|record| record.iter()).map(str::to_owned).collect())
    }

    /// The named columns whole, oldest row first, to learn from.
    pub fn columns(self, names: &[impl AsRef<str>]) -> Result<Columns, Error> {
        Columns::collect(self.select(names)?)
    }

    /// One quantity against time. In a long-form file, `name` may be what a row calls its `Value`.
    pub fn series(mut self, name: &str) -> Result<Series, Error> {
        let file = self.source.file.clone();
        let is_long = !self.has(name) && self.has("value");
        let column = if is_long && self.keep_rows_of(name)? { "value" } else { name };
        Series::new(self.columns(&[column])?).map_err(|cause| Error::new(&file, cause))
    }

    /// Narrows a long-form file to the rows that name `quantity`. False if none does.
    fn keep_rows_of(&mut self, quantity: &str) -> Result<bool, Error> {
        let (wanted, mut similar, mut distance) = (names::plain(quantity), None, 0);
        let purpose =
            format!("look for rows of {}; check the name, or remove other quantities' rows", quoted(quantity));
        while let Some(record) = self.source.peek(distance, &purpose)? {
            for (column, cell) in record.iter().enumerate() {
                let name = names::plain(cell);
                if name == wanted {
                    self.options.conditions.push((format!("#{}", column + 1), cell.to_owned()));
                    return Ok(true);
                }
                similar = similar.or_else(|| name.starts_with(&wanted).then(|| quoted(cell)));
            }
            distance += 1;
        }
        let Some(similar) = similar else { return Ok(false) };
        Err(Error::new(
            &self.source.file,
            format!("no column or quantity {}; did you mean {similar}?", quoted(quantity)),
        ))
    }

    fn alias(&self, name: &str) -> Option<&str> {
        let mut aliases = self.options.aliases.iter();
        aliases.find(|(alias, _)| names::plain(alias) == names::plain(name)).map(|(_, column)| column.as_str())
    }

    /// The position of the one column that `name` means.
    pub fn find(&self, name: &str) -> Result<usize, Error> {
        names::find(&self.headers, self.alias(name).unwrap_or(name))
            .map_err(|cause| Error::new(&self.source.file, cause))
    }

    fn select(mut self, names: &[impl AsRef<str>]) -> Result<Rows, Error> {
        let columns = names.iter().map(|name| self.find(name.as_ref())).collect::<Result<_, _>>()?;
        let clock = if self.timed { Some(self.clock("as UTC")?) } else { None };
        self.select_by_position(columns, clock)
    }

    fn select_by_position(self, columns: Vec<usize>, clock: Option<Clock>) -> Result<Rows, Error> {
        let conditions = self.options.conditions.iter().map(|(name, text)| Ok((self.find(name)?, text.clone())));
        let conditions = conditions.collect::<Result<_, Error>>()?;
        Ok(Rows::new(self, columns, conditions, clock))
    }

    fn time_column(&mut self) -> Result<TimeColumn, Error> {
        let file = self.source.file.clone();
        let sample = self.source.sample(layout::SAMPLE_RECORDS)?;
        if sample.is_empty() {
            return Err(Error::new(&file, "no rows below the header"));
        }
        TimeColumn::find(&self.headers, &sample, &self.options).map_err(|cause| Error::new(&file, cause))
    }

    /// `usual_zone` says, for a note, how times without a zone are read.
    fn clock(&mut self, usual_zone: &str) -> Result<Clock, Error> {
        let column = self.time_column()?;
        let unzoned = self.options.timezone.is_none() && column.stated_offset(&self.headers).is_none();
        if let Some(seconds) = self.title_offset.filter(|&seconds| unzoned && seconds != 0) {
            let offset = format!("{:+03}:{:02}", seconds / 3600, seconds.abs() / 60 % 60);
            let note = format!(
                "the title mentions UTC{offset}, but times without a zone are read {usual_zone} unless you pass --timezone {offset}"
            );
            self.options.tell(&self.source.file, &note);
        }
        Ok(Clock::new(column, &self.headers, &self.options))
    }
}
