//! CAN frames, candump logs, DBC signals and the assembly of scans.
