//! Frames from a SocketCAN interface, with the kernel's times.

use std::{
    io, thread,
    time::{Duration, UNIX_EPOCH},
};

use canbus::{Frame, FrameKind, Id};
use domain::Micros;
use socketcan::{CanAnyFrame, CanFdSocket, EmbeddedFrame, ShouldRetry, Socket, SocketOptions};

/// The error classes of linux/can/error.h that say whether the controller is on the bus.
const BUS_OFF: u32 = 0x40;
const RESTARTED: u32 = 0x100;
/// Seconds of a full bus, where `net.core.rmem_max` allows it.
const RECEIVE_BUFFER: usize = 8 << 20;
const PATIENCE: Duration = Duration::from_millis(250);

pub enum Heard {
    Frame(Micros, Frame),
    Nothing,
    Fault(String),
}

/// Outlasts whatever happens to its interface: going down, being unplugged, or not being there yet.
pub struct Listener {
    interface: String,
    socket: Option<CanFdSocket>,
}

impl Listener {
    pub fn new(interface: &str) -> Self {
        Self { interface: interface.to_owned(), socket: None }
    }

    /// Waits a quarter of a second at most.
    pub fn listen(&mut self) -> Heard {
        match self.read() {
            Ok((_, frame)) if frame.kind == FrameKind::Error && frame.id == Id::Extended(BUS_OFF) => Heard::Fault(
                "bus-off; check the wiring and the bit rate, and set restart-ms on the interface".to_owned(),
            ),
            Ok((time, frame)) => Heard::Frame(time, frame),
            Err(error) if error.should_retry() || error.kind() == io::ErrorKind::Interrupted => Heard::Nothing,
            // The socket stays bound, and so misses nothing when the interface comes up.
            Err(error) if error.kind() == io::ErrorKind::NetworkDown => {
                Heard::Fault("the interface is down".to_owned())
            }
            Err(error) => {
                self.socket = None;
                thread::sleep(PATIENCE);
                Heard::Fault(format!("cannot listen: {error}"))
            }
        }
    }

    fn read(&mut self) -> io::Result<(Micros, Frame)> {
        let socket = match &self.socket {
            Some(socket) => socket,
            None => self.socket.insert(open(&self.interface)?),
        };
        let (frame, times) = socket.read_frame_with_timestamps()?;
        // A frame that came while the socket was being set up may lack the kernel's time.
        let since_1970 = times.socket.and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        Ok((since_1970.map_or_else(domain::time::now, |time| time.as_micros() as Micros), convert(&frame)))
    }
}

fn open(interface: &str) -> io::Result<CanFdSocket> {
    let socket = CanFdSocket::open(interface)?;
    socket.set_recv_timestamp(true)?;
    socket.set_error_filter(BUS_OFF | RESTARTED)?;
    socket.set_read_timeout(PATIENCE)?;
    socket.as_raw_socket().set_recv_buffer_size(RECEIVE_BUFFER)?;
    Ok(socket)
}

fn convert(frame: &CanAnyFrame) -> Frame {
    let id = match frame.id() {
        socketcan::Id::Standard(id) => Id::Standard(id.as_raw()),
        socketcan::Id::Extended(id) => Id::Extended(id.as_raw()),
    };
    match frame {
        CanAnyFrame::Normal(_) => Frame::new(id, FrameKind::Classic, frame.data()),
        CanAnyFrame::Fd(_) => Frame::new(id, FrameKind::Fd, frame.data()),
        CanAnyFrame::Remote(_) => Frame::new(id, FrameKind::Remote, &[]),
        CanAnyFrame::Error(error) => {
            Frame::new(Id::Extended(error.error_bits() & (BUS_OFF | RESTARTED)), FrameKind::Error, frame.data())
        }
    }
}
