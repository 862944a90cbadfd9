//! Any bytes from the store, as each kind of record that a group keeps there.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    tenure_queue::stored::check(data);
});
