//! `shrink` and `fuzz`.
