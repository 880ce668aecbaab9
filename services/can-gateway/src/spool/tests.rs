use std::{ops::Range, path::PathBuf};

use api::v1::ClockQuality;
use tempfile::{TempDir, tempdir};

use super::*;
use crate::clock::Stamp;

const RECORD_BYTES: usize = 21;
const START: Cursor = Cursor { epoch: 1, sequence: 0 };

fn open(folder: &TempDir, max_bytes: u64, epoch: u64) -> Spool {
    Spool::open(folder.path(), max_bytes, epoch, vec!["n".to_owned()]).unwrap()
}

fn append(spool: &mut Spool, numbers: Range<i64>) {
    let record = |number| Record { time: number, stamp: Stamp::Provisional, values: vec![number as f64] };
    spool.append(&mut numbers.map(record).collect()).unwrap();
}

/// The values that a centre at `from` is sent, and how many it is told are lost.
fn drain(spool: &Spool, mut from: Cursor) -> (Vec<i64>, u64) {
    let (mut values, mut lost) = (Vec::new(), 0);
    while spool.archive().after(from) > 0 {
        let batch = spool.archive().read(from, 1000).unwrap();
        values.extend(batch.run.scans.iter().map(|scan| scan.values[0] as i64));
        lost += batch.lost;
        from = batch.end();
    }
    (values, lost)
}

fn file(folder: &TempDir, number: u64) -> PathBuf {
    folder.path().join(format!("{number:012}.scans"))
}

#[test]
fn scans_come_back_in_order_across_starts_and_name_the_epoch_before() {
    let folder = tempdir().unwrap();
    append(&mut open(&folder, 1 << 16, 1), 0..500);
    drop(open(&folder, 1 << 16, 2));
    let mut spool = open(&folder, 1 << 16, 3);
    append(&mut spool, 500..600);
    assert_eq!(drain(&spool, START), ((0..600).collect(), 0));
    // The centre has more of epoch 1 than this copy of the card does.
    let batch = spool.archive().read(Cursor { epoch: 1, sequence: 777 }, 100).unwrap();
    assert_eq!((batch.run.epoch, batch.run.first_sequence, batch.lost), (3, 0, 0));
    assert_eq!(batch.previous_epoch_end, Some(Cursor { epoch: 1, sequence: 500 }));
}

#[test]
fn a_write_torn_at_any_byte_costs_only_the_scan_being_written() {
    let original = tempdir().unwrap();
    append(&mut open(&original, 1 << 20, 1), 0..3);
    let bytes = fs::read(file(&original, 0)).unwrap();
    let header = bytes.len() - 3 * RECORD_BYTES;
    for (length, filler) in
        (0..bytes.len()).flat_map(|length| [None, Some(0), Some(0xFF)].map(|filler| (length, filler)))
    {
        let (folder, mut torn) = (tempdir().unwrap(), bytes[..length].to_vec());
        if let (Some(filler), true) = (filler, length >= header) {
            torn.resize(bytes.len() + 100, filler);
        }
        fs::write(file(&folder, 0), &torn).unwrap();
        let mut spool = open(&folder, 1 << 20, 2);
        append(&mut spool, 9..10);
        let intact = bytes.iter().zip(&torn).take_while(|(written, left)| written == left).count();
        let whole = (intact.saturating_sub(header) / RECORD_BYTES) as i64;
        assert_eq!(drain(&spool, spool.archive().oldest().unwrap()), ((0..whole).chain([9]).collect(), 0), "{length}");
    }
}

#[test]
fn a_start_whose_only_scan_was_torn_does_not_hide_the_backlog_before_it() {
    let folder = tempdir().unwrap();
    (1..=2).for_each(|epoch| append(&mut open(&folder, 1 << 20, epoch), 0..1));
    let bytes = fs::read(file(&folder, 1)).unwrap();
    fs::write(file(&folder, 1), &bytes[..bytes.len() - 1]).unwrap();
    let spool = open(&folder, 1 << 20, 3);
    assert_eq!(
        spool.archive().read(spool.head(), 100).unwrap().previous_epoch_end,
        Some(Cursor { epoch: 1, sequence: 1 })
    );
}

#[test]
fn damage_costs_the_scans_that_it_touches_and_they_are_counted() {
    let folder = tempdir().unwrap();
    for epoch in 1..=3 {
        append(&mut open(&folder, 1 << 20, epoch as u64), 10 * epoch..10 * epoch + 10);
    }
    let mut bytes = fs::read(file(&folder, 0)).unwrap();
    let end = bytes.len();
    [1, 5].iter().for_each(|from_end| bytes[end - from_end * RECORD_BYTES] ^= 1);
    fs::write(file(&folder, 0), bytes).unwrap();
    fs::write(file(&folder, 1), [0; 300]).unwrap();
    let expected = (10..15).chain(16..19).chain(30..40).collect();
    assert_eq!(drain(&open(&folder, 1 << 20, 4), START), (expected, 12));
}

#[test]
fn a_full_spool_drops_the_oldest_and_counts_them_even_across_starts() {
    let (folder, cap) = (tempdir().unwrap(), 1 << 17);
    for epoch in 1..=4 {
        append(&mut open(&folder, cap, epoch as u64), 4000 * (epoch - 1)..4000 * epoch);
        let used: u64 = fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().metadata().unwrap().len()).sum();
        assert!(used <= cap);
    }
    let (values, lost) = drain(&open(&folder, cap, 5), START);
    assert!(lost > 8000 && values.len() > 3000, "{lost}");
    assert_eq!(values, (lost as i64..16_000).collect::<Vec<_>>());
}

#[test]
fn scans_that_could_not_be_written_and_files_removed_by_hand_are_gaps() {
    let folder = tempdir().unwrap();
    let mut spool = open(&folder, 1 << 20, 1);
    append(&mut spool, 0..2);
    spool.skip(3);
    append(&mut spool, 5..7);
    fs::remove_file(file(&folder, 1)).unwrap();
    append(&mut spool, 7..8);
    assert_eq!(drain(&spool, START), (vec![0, 1, 7], 5));
}

#[test]
fn an_epoch_is_dated_once_and_for_good() {
    let folder = tempdir().unwrap();
    let mut spool = open(&folder, 1 << 20, 1);
    append(&mut spool, 5..6);
    assert_eq!(spool.archive().read(START, 100).unwrap().run.scans[0].clock(), ClockQuality::Unset);
    [1000, 2000].into_iter().for_each(|correction| spool.date(correction).unwrap());
    drop(spool);
    let scan = &open(&folder, 1 << 20, 2).archive().read(START, 100).unwrap().run.scans[0];
    assert_eq!((api::micros(scan.time), scan.clock()), (1005, ClockQuality::Estimated));
}

#[test]
fn a_spool_in_use_or_of_a_later_format_is_refused() {
    let folder = tempdir().unwrap();
    let refusal = || format!("{:#}", Spool::open(folder.path(), 1 << 20, 2, Vec::new()).err().unwrap());
    let spool = open(&folder, 1 << 20, 1);
    assert!(refusal().contains("another gateway"));
    drop(spool);
    fs::write(file(&folder, 0), b"VOCSPOOL\x02\0\0\0\0\0\0\0").unwrap();
    assert!(refusal().contains("format 2"));
}
