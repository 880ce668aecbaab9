//! The one public address: sites, tokens, models, ingest and live values.
