//! Each shard's ordered journal, and the stages that work through it.
