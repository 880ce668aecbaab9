use std::fmt;

pub(crate) const MAX_LENGTH: usize = 64;

/// A frame's identifier. A standard and an extended one differ even where their numbers agree.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Id {
    Standard(u16),
    Extended(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameKind {
    Classic,
    Fd,
    /// A request for data. It carries none.
    Remote,
    /// The controller's report of a fault on the bus. Its identifier is a set of error classes.
    Error,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame {
    pub id: Id,
    pub kind: FrameKind,
    pub(crate) length: u8,
    /// Zero beyond `length`.
    pub(crate) bytes: [u8; MAX_LENGTH],
}

impl Frame {
    /// Data beyond CAN FD's 64 bytes is cut off.
    pub fn new(id: Id, kind: FrameKind, data: &[u8]) -> Self {
        let length = data.len().min(MAX_LENGTH);
        let mut bytes = [0; MAX_LENGTH];
        bytes[..length].copy_from_slice(&data[..length]);
        Self { id, kind, length: length as u8, bytes }
    }

    pub fn data(&self) -> &[u8] {
        &self.bytes[..usize::from(self.length)]
    }
}

/// Three hexadecimal digits if standard and eight if extended, as can-utils has it.
impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Standard(number) => write!(f, "{number:03X}"),
            Self::Extended(number) => write!(f, "{number:08X}"),
        }
    }
}

/// The form that `cansend` takes and `candump -L` writes.
impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match (self.kind, self.id) {
            (FrameKind::Remote, id) => return write!(f, "{id}#R"),
            (FrameKind::Error, Id::Extended(classes)) => write!(f, "{:08X}#", classes | ERROR_FLAG)?,
            (FrameKind::Fd, id) => write!(f, "{id}##0")?,
            (_, id) => write!(f, "{id}#")?,
        }
        self.data().iter().try_for_each(|byte| write!(f, "{byte:02X}"))
    }
}

/// Marks an error frame's identifier, in the kernel and in logs.
pub(crate) const ERROR_FLAG: u32 = 1 << 29;
