//! The generated gRPC API, and clients for it.
