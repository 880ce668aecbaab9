//! Trains, versions and serves each plant's ensemble.
