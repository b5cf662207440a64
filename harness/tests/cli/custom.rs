//! Custom ops, `prepare` and in-place steps.
