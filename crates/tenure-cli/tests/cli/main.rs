//! The `tenure` binary, as real processes on real stores.

mod bad_input;
mod bench;
mod clocks;
mod commands;
mod cron;
mod demo;
mod display;
mod elections;
mod fixtures;
mod harness;
mod http;
mod inspecting;
mod kubernetes;
mod locking;
mod manual;
mod moving;
mod nodes;
mod outages;
mod queues;
mod secrets;
mod settings;
mod supervision;
mod terminal;
mod zookeeper;
