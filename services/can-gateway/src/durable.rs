use std::{
    fs::File,
    io::{self, Write},
    os::unix::fs::{MetadataExt, fchown},
    path::Path,
};

/// Marks a file that was still being written.
pub const DRAFT_PREFIX: &str = ".draft-";

/// Replaces a file so that a power cut leaves the old one or the new one. Only its owner can read it.
pub fn write(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let folder = path.parent().unwrap_or(&path);
    let mut draft = tempfile::Builder::new().prefix(DRAFT_PREFIX).tempfile_in(folder)?;
    // What root enrols must be readable by the service's user. Anyone else keeps the file as their own.
    let _ = fchown(&draft, Some(folder.metadata()?.uid()), None);
    draft.write_all(bytes)?;
    draft.as_file().sync_all()?;
    draft.persist(&path)?;
    File::open(folder)?.sync_all()
}
