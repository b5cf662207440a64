//! The SDKs, and the commands that help with writing a runner.
