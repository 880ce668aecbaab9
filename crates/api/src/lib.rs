//! The generated gRPC API, and clients for it.

mod connection;
mod convert;
mod corrections;
mod flags;
mod messages;
pub mod request;

pub use connection::{ConnectError, Connection};
pub use convert::{duration, duration_micros, micros, timestamp};
pub use corrections::PreviewFigure;
pub use flags::HubFlags;
pub use prost::Message;
pub use prost_types::{Duration, Timestamp};

#[allow(clippy::all)]
pub mod v1 {
    tonic::include_proto!("vocfleet.v1");
}

pub type Answer<T> = Result<tonic::Response<T>, tonic::Status>;

/// The compiled protos, for reflection.
pub const DESCRIPTORS: &[u8] = tonic::include_file_descriptor_set!("descriptors");

/// The limit on messages that carry a file. All others keep gRPC's usual 4 MiB.
pub const MAX_FILE_MESSAGE_BYTES: usize = 33 << 20;

/// The path of every call, such as `/vocfleet.v1.SiteService/GetSite`.
pub fn method_paths() -> Vec<String> {
    let files = prost_types::FileDescriptorSet::decode(DESCRIPTORS).expect("the build wrote them").file;
    let services = files.iter().flat_map(|file| &file.service);
    services
        .flat_map(|service| {
            service.method.iter().map(|method| format!("/vocfleet.v1.{}/{}", service.name(), method.name()))
        })
        .collect()
}
