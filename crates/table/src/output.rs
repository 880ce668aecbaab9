//! Where results go: standard output, or a file that appears only once it is whole.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use tempfile::NamedTempFile;

/// Unbuffered. Dropped without [`Output::finish`], it leaves an earlier file of that name as it was.
pub struct Output(Target);

enum Target {
    Direct(Box<dyn Write + Send>),
    Staged { draft: NamedTempFile, path: PathBuf },
}

impl Output {
    /// Standard output for `None` or `-`.
    pub fn create(path: Option<&Path>) -> io::Result<Self> {
        match path.filter(|path| *path != Path::new("-")) {
            None => Ok(Self(Target::Direct(Box::new(io::stdout())))),
            Some(path) => Self::file(path).map_err(|cause| cannot_write(path, &cause)),
        }
    }

    fn file(path: &Path) -> io::Result<Self> {
        let existing = fs::metadata(path).ok();
        // A device or a pipe must not be replaced by a file.
        if existing.as_ref().is_some_and(|existing| !existing.is_file()) {
            return Ok(Self(Target::Direct(Box::new(File::options().write(true).open(path)?))));
        }
        let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        let folder = path.parent().unwrap_or(&path);
        let draft = tempfile::Builder::new().prefix(".vocfleet-").make_in(folder, |path| File::create_new(path))?;
        if let Some(existing) = existing {
            draft.as_file().set_permissions(existing.permissions())?;
        }
        Ok(Self(Target::Staged { draft, path }))
    }

    /// Whether a file of that name will hold the bytes. If not, they may be on their way to a terminal.
    pub fn is_file(&self) -> bool {
        matches!(self.0, Target::Staged { .. })
    }

    pub fn finish(self) -> io::Result<()> {
        match self.0 {
            Target::Direct(mut stream) => stream.flush(),
            Target::Staged { draft, path } => {
                let kept = draft.as_file().sync_all().and_then(|()| Ok(draft.persist(&path)?));
                kept.map(drop).map_err(|cause| cannot_write(&path, &cause))
            }
        }
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match &mut self.0 {
            Target::Direct(stream) => stream.write(bytes),
            Target::Staged { draft, path } => draft.as_file().write(bytes).map_err(|cause| cannot_write(path, &cause)),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        match &mut self.0 {
            Target::Direct(stream) => stream.flush(),
            Target::Staged { .. } => Ok(()),
        }
    }
}

fn cannot_write(path: &Path, cause: &io::Error) -> io::Error {
    io::Error::new(cause.kind(), format!("cannot write {}: {cause}", path.display()))
}

/// Writes the whole file or nothing.
pub fn write_atomic(path: &Path, bytes: impl AsRef<[u8]>) -> io::Result<()> {
    let mut output = Output::create(Some(path))?;
    output.write_all(bytes.as_ref())?;
    output.finish()
}
