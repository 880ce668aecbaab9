//! What a workbook's XML will cost calamine, found without keeping any of it.
//!
//! Elements count by their name, wherever they stand, because a workbook chooses which of its parts plays which role.

use std::io::{BufReader, Read, Take};

use quick_xml::{Reader, events::Event};

use super::{damaged, too_large};
use crate::limits::{Limits, mebibytes};

/// Of one tag or run of text, and of one cell or style. A spreadsheet's cell has at most 32,767 characters.
const MAX_ELEMENT_BYTES: u64 = 1 << 20;
/// A part that has not named its root element by then is no XML.
const MAX_PROLOGUE_BYTES: u64 = 64 << 10;
/// The parser keeps the name of each open element.
const MAX_DEPTH: usize = 64;
const MAX_NAME_BYTES: usize = 256;
/// What calamine needs for an element beside its text, rounded up.
const TEXT_OVERHEAD_BYTES: u64 = 32;
const DEFINITION_OVERHEAD_BYTES: u64 = 256;
const USER_OVERHEAD_BYTES: u64 = 1024;
/// A cell format copies a font and a number format; a sheet, its own link and the workbook's.
const COPIES_PER_USER: u64 = 2;

/// The root elements of the parts that a table needs.
const NEEDED_ROOTS: [&str; 5] = ["Relationships", "workbook", "worksheet", "sst", "styleSheet"];

/// What calamine does with an element.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Skipped,
    /// Read whole, and then dropped.
    Cell,
    /// Kept.
    Text,
    /// Kept, and copied for each of its users.
    Definition,
    /// Kept, with copies of definitions.
    User,
}

impl Role {
    fn of(name: &str) -> Self {
        match name {
            "c" => Self::Cell,
            "si" | "definedName" => Self::Text,
            "font" | "fill" | "border" | "numFmt" | "Relationship" => Self::Definition,
            "xf" | "sheet" => Self::User,
            _ => Self::Skipped,
        }
    }
}

struct OpenElement {
    role: Role,
    start: u64,
}

type Xml<R> = Reader<Take<BufReader<R>>>;

/// The cost of the parts so far.
pub struct Tally {
    pub largest_part_bytes: u64,
    limits: Limits,
    unpacked_bytes: u64,
    kept_bytes: u64,
    users: u64,
    longest_definition_bytes: u64,
}

impl Tally {
    pub fn new(limits: Limits) -> Self {
        Self { largest_part_bytes: 0, limits, unpacked_bytes: 0, kept_bytes: 0, users: 0, longest_definition_bytes: 0 }
    }

    /// About the memory that calamine will hold, if every user copies the longest definition.
    pub fn held_bytes(&self) -> u64 {
        self.kept_bytes + self.users * COPIES_PER_USER * self.longest_definition_bytes
    }

    /// Adds a part. False for one that no table needs, which is read no further than its first element.
    pub fn measure(&mut self, part: impl Read) -> Result<bool, String> {
        let mut xml = Reader::from_reader(BufReader::new(part).take(MAX_PROLOGUE_BYTES));
        xml.config_mut().expand_empty_elements = true;
        // A careless exporter's footer may hold a bare `&`, and calamine stops reading before it.
        xml.config_mut().allow_dangling_amp = true;
        let is_needed = has_needed_root(&mut xml)?;
        if is_needed {
            self.measure_elements(&mut xml)?;
        }
        self.unpacked_bytes += xml.buffer_position();
        self.largest_part_bytes = self.largest_part_bytes.max(xml.buffer_position());
        Ok(is_needed)
    }

    /// From after the root's start tag to the end of the part, where the archive's checksum is checked.
    fn measure_elements(&mut self, xml: &mut Xml<impl Read>) -> Result<(), String> {
        let mut open = vec![OpenElement { role: Role::Skipped, start: 0 }];
        let mut buffer = Vec::new();
        loop {
            let start = xml.buffer_position();
            if self.unpacked_bytes + start > self.limits.unpacked_bytes {
                return Err(too_large(format_args!("it unpacks to over {}", mebibytes(self.limits.unpacked_bytes))));
            }
            buffer.clear();
            xml.get_mut().set_limit(MAX_ELEMENT_BYTES);
            let event = xml.read_event_into(&mut buffer);
            if xml.get_ref().limit() == 0 {
                return Err(element_too_large());
            }
            match event.map_err(damaged)? {
                Event::Start(tag) if open.len() == MAX_DEPTH || tag.name().as_ref().len() > MAX_NAME_BYTES => {
                    return Err(damaged("its XML is nested too deeply, or has too long a name"));
                }
                Event::Start(tag) => open.push(OpenElement { role: Role::of(tag.local_name().as_ref()), start }),
                Event::End(_) => {
                    let element = open.pop().ok_or_else(|| damaged("an end tag has no start"))?;
                    self.add(element.role, xml.buffer_position() - element.start)?;
                }
                Event::Eof if open.is_empty() => return Ok(()),
                Event::Eof => return Err(damaged("a part ends too early")),
                _ => {}
            }
        }
    }

    fn add(&mut self, role: Role, bytes: u64) -> Result<(), String> {
        if role != Role::Skipped && bytes > MAX_ELEMENT_BYTES {
            return Err(element_too_large());
        }
        match role {
            Role::Skipped | Role::Cell => {}
            Role::Text => self.kept_bytes += bytes + TEXT_OVERHEAD_BYTES,
            Role::Definition => {
                self.kept_bytes += bytes + DEFINITION_OVERHEAD_BYTES;
                self.longest_definition_bytes = self.longest_definition_bytes.max(bytes);
            }
            Role::User => {
                self.kept_bytes += bytes + USER_OVERHEAD_BYTES;
                self.users += 1;
            }
        }
        Ok(())
    }
}

/// A part that cannot be unpacked is an error: without its styles, say, dates would be read as plain numbers.
fn has_needed_root(xml: &mut Xml<impl Read>) -> Result<bool, String> {
    let mut buffer = Vec::new();
    loop {
        match xml.read_event_into(&mut buffer) {
            Ok(Event::Start(tag)) => return Ok(NEEDED_ROOTS.contains(&tag.local_name().as_ref())),
            Err(quick_xml::Error::Io(cause)) => return Err(damaged(cause)),
            Ok(Event::Eof) | Err(_) => return Ok(false),
            Ok(_) => {}
        }
    }
}

fn element_too_large() -> String {
    too_large(format_args!("it has a cell, a text or a style of over {}", mebibytes(MAX_ELEMENT_BYTES)))
}
