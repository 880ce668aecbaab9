use std::io::{Cursor, Write};

use zip::{CompressionMethod, ZipWriter, write::SimpleFileOptions};

use crate::{Options, Series, Table, limits::Limits};

const MIB: usize = 1 << 20;
/// Small, so that a file beyond them is quickly made.
const LIMITS: Limits = Limits { held_bytes: 2 << 20, unpacked_bytes: 4 << 20, rows: 50_000 };
const LINK_TYPES: &str = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
/// A header, and a row whose time is noon on 1 January 2026 in the style of a date.
const TABLE: &str = r#"<row><c t="s"><v>0</v></c><c t="s"><v>1</v></c><c t="str"><v>note</v></c></row>
                       <row><c s="1"><v>46023.5</v></c><c><v>7</v></c></row>"#;
const NOON: i64 = 1_767_268_800_000_000;

/// XML that is added to a small workbook whose first sheet holds [`TABLE`].
#[derive(Default)]
struct Additions {
    rows: String,
    texts: String,
    fonts: String,
    formats: String,
    sheets: String,
    parts: Vec<(String, String)>,
}

fn link(id: &str, kind: &str, target: &str) -> String {
    format!(r#"<Relationship Id="{id}" Type="{LINK_TYPES}/{kind}" Target="{target}"/>"#)
}

fn worksheet(rows: &str) -> String {
    format!("<worksheet><sheetData>{rows}</sheetData><oddFooter>Page &P</oddFooter></worksheet>")
}

fn workbook(additions: Additions) -> Vec<u8> {
    let Additions { rows, texts, fonts, formats, sheets, parts } = additions;
    let links = link("a", "worksheet", "a.xml") + &link("b", "worksheet", "b.xml");
    let formats = format!(r#"<cellXfs><xf numFmtId="0"/><xf numFmtId="22"/>{formats}</cellXfs>"#);
    let own = [
        ("_rels/.rels", format!("<Relationships>{}</Relationships>", link("w", "officeDocument", "xl/book.xml"))),
        ("xl/_rels/book.xml.rels", format!("<Relationships>{links}</Relationships>")),
        ("xl/book.xml", format!(r#"<workbook><sheets><sheet name="Log" r:id="a"/>{sheets}</sheets></workbook>"#)),
        ("xl/sharedStrings.xml", format!("<sst><si><t>time</t></si><si><t>ppm</t></si>{texts}</sst>")),
        ("xl/styles.xml", format!("<styleSheet><fonts>{fonts}</fonts>{formats}</styleSheet>")),
        ("xl/a.xml", worksheet(&format!("{TABLE}{rows}"))),
    ];
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in own.map(|(name, content)| (name.to_owned(), content)).into_iter().chain(parts) {
        let method = if content.is_empty() { CompressionMethod::Stored } else { CompressionMethod::Deflated };
        archive.start_file(name, SimpleFileOptions::default().compression_method(method)).unwrap();
        archive.write_all(content.as_bytes()).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

fn series(file: impl Into<Vec<u8>>, options: &Options) -> Result<Series, String> {
    let table = Table::new("log", Box::new(Cursor::new(file.into())), options, LIMITS);
    table.and_then(|table| table.series("ppm")).map_err(|error| error.to_string())
}

#[track_caller]
fn assert_refused(file: impl Into<Vec<u8>>, cause: &str) {
    let message = series(file, &Options::default()).map(|series| series.time.len()).unwrap_err();
    assert!(message.contains(cause) && message.len() < 400, "{message}");
}

fn shared(text: &str) -> String {
    format!("<si><t>{text}</t></si>")
}

#[test]
fn a_sheet_is_read_as_a_stream() {
    // The rows hold more text than may be in memory at once.
    let rows = r#"<row><c s="1"><v>46024</v></c><c><v>8</v></c><c t="s"><v>2</v></c></row>"#.repeat(300);
    let file = workbook(Additions { rows, texts: shared(&"n".repeat(9000)), ..Additions::default() });
    let read = series(file, &Options::default()).unwrap();
    assert_eq!((read.time.len(), read.time[0], read.values[300]), (301, NOON, 8.0));
}

#[test]
fn parts_that_no_table_needs_may_be_of_any_size() {
    let theme = ("xl/theme/theme1.xml".to_owned(), format!("<theme>{}</theme>", "x".repeat(5 * MIB)));
    let picture = ("xl/media/logo.bmp".to_owned(), "\0".repeat(5 * MIB));
    let file = workbook(Additions { parts: vec![theme, picture], ..Additions::default() });
    assert_eq!(series(file, &Options::default()).unwrap(), Series { time: vec![NOON], values: vec![7.0] });
}

#[test]
fn the_one_sheet_with_a_table_is_found_or_named() {
    let with_second = |rows: &str| {
        let parts = vec![("xl/b.xml".to_owned(), worksheet(rows))];
        workbook(Additions { sheets: r#"<sheet name="Other" r:id="b"/>"#.to_owned(), parts, ..Additions::default() })
    };
    let notes = with_second(r#"<row><c t="s"><v>1</v></c></row>"#);
    assert_eq!(series(notes, &Options::default()).unwrap().values, [7.0]);
    let tables = with_second(&TABLE.replace(">7<", ">9<"));
    assert_refused(tables.clone(), "several sheets hold tables: \"Log\", \"Other\"");
    assert_eq!(series(tables, &Options { sheet: Some("other".into()), ..Options::default() }).unwrap().values, [9.0]);
}

#[test]
fn cells_cannot_multiply_a_shared_text() {
    let cell = r#"<c t="s"><v>2</v></c>"#;
    for text in ["n", "\u{a0}"] {
        let rows = format!("<row>{cell}</row>").repeat(1000);
        let file = workbook(Additions { rows, texts: shared(&text.repeat(5000)), ..Additions::default() });
        assert_refused(file, "its cells hold over 4 MiB of text; save the sheet as CSV");
    }
    let rows = format!("<row>{}</row>", cell.repeat(200));
    let file = workbook(Additions { rows, texts: shared(&"n".repeat(30_000)), ..Additions::default() });
    let refused = Table::from_bytes("log", file, &Options::default()).err().unwrap();
    assert_eq!(refused.to_string(), "log: row 3 holds over 4 MiB of text");
}

#[test]
fn a_sheet_beyond_a_limit_is_refused() {
    for (rows, cause) in [
        ("<row/>".repeat(MIB), "unpacks to over 4 MiB"),
        (" ".repeat(2 * MIB), "of over 1 MiB"),
        (format!("<row><c><is>{}</is></c></row>", "<r><t>n</t></r>".repeat(MIB / 8)), "of over 1 MiB"),
        ("<a>".repeat(100), "nested too deeply"),
        (format!("<row>{}</row>", "<c><v>1</v></c>".repeat(16_385)), "row 3 has over 16384 cells"),
        (format!(r#"<row><c t="{}"><v>1</v></c></row>"#, "x".repeat(MIB / 2)), "damaged"),
    ] {
        assert_refused(workbook(Additions { rows, ..Additions::default() }), cause);
    }
}

#[test]
fn what_stays_in_memory_is_measured_before_it_is_read() {
    let long_font = format!(r#"<font><name val="{}"/></font>"#, "f".repeat(100_000));
    for additions in [
        Additions { texts: "<si/>".repeat(100_000), ..Additions::default() },
        Additions { texts: shared(&"n".repeat(30_000)).repeat(100), ..Additions::default() },
        Additions { formats: "<xf/>".repeat(3000), ..Additions::default() },
        Additions { fonts: long_font, formats: r#"<xf fontId="0"/>"#.repeat(30), ..Additions::default() },
        Additions { sheets: r#"<sheet name="S" r:id="a"/>"#.repeat(3000), ..Additions::default() },
    ] {
        assert_refused(workbook(additions), "take over 2 MiB of memory; save the sheet as CSV");
    }
}

#[test]
fn a_false_size_does_not_help() {
    let mut file = workbook(Additions { texts: "<si/>".repeat(100_000), ..Additions::default() });
    for (signature, size_offset) in [(b"PK\x03\x04", 22), (b"PK\x01\x02", 24)] {
        for start in 0..file.len() {
            if file[start..].starts_with(signature) {
                file[start + size_offset..][..4].copy_from_slice(&1000_u32.to_le_bytes());
            }
        }
    }
    assert_refused(file, "damaged");
}

#[test]
fn many_sheets_or_parts_are_refused() {
    let sheets = r#"<sheet name="S" r:id="a"/>"#.repeat(40);
    let file = workbook(Additions { sheets, rows: "<row/>".repeat(MIB / 6), ..Additions::default() });
    assert_refused(file, "41 sheets are too many to search for a table; choose one with --sheet");
    let parts = (0..1100).map(|index| (format!("{index:01000}"), String::new())).collect();
    assert_refused(workbook(Additions { parts, ..Additions::default() }), "list of parts");
}

#[test]
fn text_is_bounded_too() {
    for (text, cause) in [
        (format!("time,ppm\n{}", "01/02/2026,1\n".repeat(40_000)), "2 MiB of memory to find whether days or months"),
        (format!("time,what,value\n{}", "2026-01-01,O3,1\n".repeat(40_000)), "to look for rows of \"ppm\""),
        (format!("time;ppm;n\n{}", format!("2026-01-01;1.234;{}\n", "n".repeat(999)).repeat(3000)), "--decimal"),
        (format!("time,ppm{}\n2026-01-01,1", ",".repeat(16_383)), "line 1: a row of over 16384 cells"),
        (format!("time,ppm\n{}", "2026-01-01,1\n".repeat(50_001)), "over 50000 rows"),
    ] {
        assert_refused(text, cause);
    }
    let most = format!("time,ppm\n{}", "2026-01-01,1\n".repeat(50_000));
    assert_eq!(series(most, &Options::default()).unwrap().time.len(), 50_000);
}
