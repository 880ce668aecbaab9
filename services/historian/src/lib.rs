//! History, valid averages, alarms and reports.
