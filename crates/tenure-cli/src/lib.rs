//! Keeps a command running in exactly one place.
