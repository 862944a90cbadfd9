//! Tests of the core through its public interface.

mod bench;
mod config;
mod formats;
mod member;
mod name;
mod rules;
mod supervise;
