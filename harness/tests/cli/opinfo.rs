//! `twinsor import opinfo`.
