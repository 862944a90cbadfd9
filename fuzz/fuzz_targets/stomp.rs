//! Any bytes from a client, through the decoder, the stock front and the reader of resuming clients.
//! The first byte picks the version, and how the rest is cut up.

#![no_main]

#[path = "../../crates/tenure-queue/src/stomp/tests/rig.rs"]
mod rig;

use tenure_queue::stomp::resuming::RequestReader;
use tenure_queue::stomp::{Decoder, Version};
use tenure_queue::{Message, Rights, protocol, session, stomp};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some((&choice, input)) = data.split_first() else { return };
    let (version, step) = (Version::ALL[usize::from(choice % 3)], usize::from(choice / 3) + 1);
    rig::check_decoder(version, input, step);
    rig::check_front(version, input, step);

    let (mut decoder, mut reader) = (Decoder::default(), RequestReader::new(choice % 2 == 0));
    decoder.push(input);
    while decoder.next_frame().is_ok_and(|it| it.is_some_and(|it| reader.read(&it).is_ok())) {}
});
