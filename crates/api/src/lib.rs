//! The generated gRPC API, and clients for it.

mod connection;
mod convert;
pub mod request;

pub use connection::{ConnectError, Connection};
pub use convert::{micros, timestamp};
pub use prost::Message;
pub use prost_types::Timestamp;

#[allow(clippy::all)]
pub mod v1 {
    tonic::include_proto!("vocfleet.v1");
}

/// The compiled protos, for reflection.
pub const DESCRIPTORS: &[u8] = tonic::include_file_descriptor_set!("descriptors");

/// The limit on messages that carry a file. All others keep gRPC's usual 4 MiB.
pub const MAX_FILE_MESSAGE_BYTES: usize = 33 << 20;
