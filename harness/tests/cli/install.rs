//! `init`, `setup` and completions.
