//! A neural ensemble that predicts a plant's outcomes.
