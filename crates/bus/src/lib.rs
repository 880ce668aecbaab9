//! The fast path between services: Redis Streams, or channels in one process.
