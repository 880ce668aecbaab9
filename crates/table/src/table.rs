//! A file whose header has been found.

use std::{
    fs::File,
    io::{self, Cursor},
    path::Path,
};

use crate::{
    Columns, Error, Options, Rows, Series,
    clock::Clock,
    error::{EMPTY_FILE, quoted},
    layout,
    limits::Limits,
    names,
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
        if path == Path::new("-") {
            return Self::new("standard input", Box::new(io::stdin()), options, Limits::LOCAL);
        }
        let file = path.display().to_string();
        Self::new(&file, Box::new(File::open(path).map_err(|cause| Error::new(&file, cause))?), options, Limits::LOCAL)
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

    fn find(&self, name: &str) -> Result<usize, Error> {
        names::find(&self.headers, self.alias(name).unwrap_or(name))
            .map_err(|cause| Error::new(&self.source.file, cause))
    }

    fn select(mut self, names: &[impl AsRef<str>]) -> Result<Rows, Error> {
        let columns = names.iter().map(|name| self.find(name.as_ref())).collect::<Result<_, _>>()?;
        let conditions = self.options.conditions.iter().map(|(name, text)| Ok((self.find(name)?, text.clone())));
        let conditions = conditions.collect::<Result<_, Error>>()?;
        let clock = if self.timed { Some(self.clock()?) } else { None };
        Ok(Rows::new(self, columns, conditions, clock))
    }

    fn clock(&mut self) -> Result<Clock, Error> {
        let file = self.source.file.clone();
        let sample = self.source.sample(layout::SAMPLE_RECORDS)?;
        if sample.is_empty() {
            return Err(Error::new(&file, "no rows below the header"));
        }
        let column =
            TimeColumn::find(&self.headers, &sample, &self.options).map_err(|cause| Error::new(&file, cause))?;
        let unzoned = self.options.timezone.is_none() && column.stated_offset(&self.headers).is_none();
        if let Some(seconds) = self.title_offset.filter(|&seconds| unzoned && seconds != 0) {
            let offset = format!("{:+03}:{:02}", seconds / 3600, seconds.abs() / 60 % 60);
            let note = format!(
                "the title mentions UTC{offset}, but times without a zone are read as UTC unless you pass --timezone {offset}"
            );
            self.options.tell(&file, &note);
        }
        Ok(Clock::new(column, &self.headers, &self.options))
    }
}
