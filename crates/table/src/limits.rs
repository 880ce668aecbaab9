//! How much memory and work one file may take.

const MIB: u64 = 1 << 20;

/// A longer row is a quote left open, or no table.
pub const MAX_ROW_BYTES: u64 = 4 * MIB;
/// As many as a spreadsheet has.
pub const MAX_COLUMNS: usize = 16_384;

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// A workbook's shared texts, styles and links, together with the rows that have been looked ahead at.
    pub held_bytes: u64,
    /// A workbook's XML, and again the text of its cells with every shared text spelled out.
    pub unpacked_bytes: u64,
    /// The rows of columns that are read whole.
    pub rows: usize,
}

impl Limits {
    /// For a server, whose memory all of its users share.
    pub const UPLOAD: Self = Self { held_bytes: 80 * MIB, unpacked_bytes: 512 * MIB, rows: 2_000_000 };
    /// For a command on the user's own machine.
    pub const LOCAL: Self = Self { held_bytes: 2048 * MIB, unpacked_bytes: 16_384 * MIB, rows: usize::MAX };
}

/// A limit as a message states it.
pub fn mebibytes(bytes: u64) -> String {
    format!("{} MiB", bytes / MIB)
}
