//! The search for small failing cases: shrinking and fuzzing.
