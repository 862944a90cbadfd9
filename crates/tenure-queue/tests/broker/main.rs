//! The broker and its sessions against a store in memory, with every step taken by hand.

mod consuming;
mod failover;
mod format;
mod rig;
mod sending;
mod storage;
mod topics;
