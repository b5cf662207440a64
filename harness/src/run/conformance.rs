//! Whether a runner keeps to the protocol.
