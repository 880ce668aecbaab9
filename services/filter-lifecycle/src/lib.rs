//! Readings to filter verdicts and remaining life.
