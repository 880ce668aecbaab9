//! Scans to readings and sensor health.
