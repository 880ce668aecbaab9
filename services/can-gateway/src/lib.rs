//! At the site: frames and PLC registers to scans, kept on disk; setpoints to the PLC.
