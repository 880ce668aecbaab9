//! Turns an array of cheap gas sensors into a concentration.
