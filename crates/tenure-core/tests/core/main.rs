//! Tests of the core through its public interface.

mod bench;
mod config;
mod formats;
mod member;
mod name;
mod node;
mod rules;
mod schedule;
mod supervise;
