//! Connects to real servers, with the real `psql` as the reference for what a string means.

mod hosts;
mod lifetime;
mod passwords;
mod tls;
mod user;
