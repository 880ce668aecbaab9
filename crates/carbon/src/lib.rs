//! Says when a bed of activated carbon must be changed.
