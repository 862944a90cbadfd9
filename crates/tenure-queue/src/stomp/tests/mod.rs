//! The codec and the stock front, on seeded random input and in the cases that need exact timing.

mod rig;

use std::time::Duration;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};
use tenure_core::Moment;

use self::rig::{Rig, check_decoder, check_front, decode};
use super::{Decoder, FrameError, FrameWriter, HEAD_BYTES, HeartBeat, Pulse, Version};

const SCRAPS: &[&str] = &[
    "SEND\n",
    "CONNECT\r\n",
    "\n",
    "\r",
    "\0",
    ":",
    "\\",
    "\\c",
    "\\r",
    "é",
    " ",
    "a",
    "a:b\n",
    "content-length:",
    "2\n",
    "\n\0",
];
const FRAMES: &[&str] = &[
    "SEND|destination:/queue/a",
    "SEND|destination:/queue/a|x:y\\n",
    "SEND|destination:/queue/a@eu|reply-to:/temp-queue/r",
    "SEND|destination:/temp-queue/r@us",
    "SUBSCRIBE|id:#|destination:/queue/a|ack:client|activemq.prefetchSize:2",
    "SUBSCRIBE|id:#|destination:/queue/a@eu",
    "ACK|id:1-1-4-1-0",
    "NACK|message-id:1-1-4-2",
    "BEGIN|transaction:#||\0SEND|destination:/queue/a|transaction:#||\0COMMIT|transaction:#",
    "BEGIN|transaction:#||\0ACK|id:1-1-4-0-0|transaction:#||\0ABORT|transaction:#",
    "SUBSCRIBE|id:#|destination:/queue/a||\0UNSUBSCRIBE|id:#",
];
const LAST_FRAMES: &[&str] = &["DISCONNECT", "SEND|destination:/queue/refused", "HELLO", "bad"];

fn frames(heads: &[&str]) -> Vec<u8> {
    heads.iter().flat_map(|head| (head.replace('|', "\n") + "\n\n\0").into_bytes()).collect()
}

/// Each frame that has been written since the last call, with its `receipt-id`.
fn said(rig: &mut Rig) -> Vec<String> {
    let (frames, _) = decode(Version::V1_2, &std::mem::take(&mut rig.out), usize::MAX);
    let id = |headers: Vec<(String, String)>| headers.into_iter().find(|it| it.0 == "receipt-id");
    frames.into_iter().map(|it| it.0 + &id(it.1).map(|it| it.1).unwrap_or_default()).collect()
}

proptest! {
    #![proptest_config(Config {
        cases: 500,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn what_is_written_is_read_back(
        version in select(&[Version::V1_1, Version::V1_2]),
        headers in vec(("[a:\\\\\r\n é]{1,5}", "[cnr:\\\\\r\n é]{0,6}"), 0..4),
        body in vec(select(&[0, b'\n', b'x', 0xff]), 0..6),
        step in 1..40_usize,
    ) {
        let mut once = Vec::new();
        let frame = FrameWriter::new(&mut once, version, "SEND");
        headers.iter().fold(frame, |frame, (name, value)| frame.header(name, value)).text(&body);
        let out = [b"\r\n", &once[..], b"\n", &once[..], b"\n"].concat();
        let length = body.contains(&0).then(|| ("content-length".into(), body.len().to_string()));
        let frame = ("SEND".to_owned(), headers.into_iter().chain(length).collect(), body);
        prop_assert_eq!(decode(version, &out, step), (vec![frame; 2], None));
    }

    #[test]
    fn no_text_can_end_a_header_or_a_frame(
        version in select(&Version::ALL),
        command in select(&["MESSAGE", "CONNECTED"]),
        name in "a[:\\\\\r\n\0]{0,5}",
        value in "[:\\\\\r\n\0]{0,6}",
    ) {
        let mut out = Vec::new();
        FrameWriter::new(&mut out, version, command).header(&name, &value).text(b"body");
        let (frames, error) = decode(version, &out, usize::MAX);
        let shapes: Vec<_> = frames.iter().map(|it| (it.1.len(), &it.2[..])).collect();
        prop_assert_eq!((shapes, error), (vec![(1, &b"body"[..])], None));
    }

    #[test]
    fn any_input_reads_alike_however_it_is_cut_up(
        version in select(&Version::ALL),
        scraps in vec(select(SCRAPS), 0..24),
        step in 1..6_usize,
    ) {
        check_decoder(version, format!("SEND\n{}\n\n\0", scraps.concat()).as_bytes(), step);
    }

    #[test]
    fn any_client_gets_its_receipts_in_order_or_an_error(
        version in select(&Version::ALL),
        mut heads in vec((select(FRAMES), any::<bool>()), 1..24),
        last in proptest::option::of((select(LAST_FRAMES), any::<Index>())),
        step in 10..400_usize,
    ) {
        if let Some((head, place)) = last {
            heads.insert(place.index(heads.len()), (head, true));
        }
        let input = heads.into_iter().enumerate().flat_map(|(number, (head, has_receipt))| {
            let head = format!("{head}{}", if has_receipt { "|receipt:#" } else { "" });
            frames(&[&head.replace('#', &number.to_string())])
        });
        check_front(version, &input.collect::<Vec<_>>(), step);
    }
}

#[test]
fn each_version_has_its_own_escapes_and_line_ends() {
    let value = |version, input: &str| match decode(version, input.as_bytes(), 1) {
        (_, Some(error)) => Err(error),
        (mut frames, None) => Ok(frames.remove(0).1.remove(0).1),
    };
    for (version, input, expected) in [
        (Version::V1_2, "SEND\na: \\c:\\r\r\n\n\0", Ok(" ::\r")),
        (Version::V1_2, "SEND\na:b\\\n\n\0", Err(FrameError::Escape)),
        (Version::V1_2, "CONNECT\na:\\c\\\n\n\0", Ok("\\c\\")),
        (Version::V1_2, "SEND\na:b\n\0", Err(FrameError::Header)),
        (Version::V1_1, "SEND\na:\\r\n\n\0", Err(FrameError::Escape)),
        (Version::V1_1, "SEND\na:b\r\n\n\0", Ok("b\r")),
        (Version::V1_1, "SEND\r\na:b\r\n\r\n\0", Ok("b")),
        (Version::V1_0, "SEND\na: \\c \n\n\0", Ok("\\c")),
    ] {
        assert_eq!(value(version, input), expected.map(String::from), "{input:?}");
    }
    assert_eq!(decode(Version::V1_2, b"SEND\na:\xff\n\n\0", 1).1, Some(FrameError::Encoding));
}

#[test]
fn a_frame_at_the_limits_is_read_and_one_byte_more_is_refused() {
    let outcome = |header: usize, body: usize| {
        let mut decoder = Decoder::default();
        decoder.set_body_limit(10);
        decoder
            .push(format!("SEND\na:{}\n\n{}\0", "v".repeat(header), "b".repeat(body)).as_bytes());
        decoder.next_frame().map(|frame| frame.is_some())
    };
    let longest = HEAD_BYTES - "SEND\na:\n\n".len();
    assert_eq!(outcome(longest, 10), Ok(true));
    assert_eq!(outcome(longest + 1, 10), Err(FrameError::HeadTooLarge));
    assert_eq!(outcome(longest, 11), Err(FrameError::BodyTooLarge(10)));
}

#[test]
fn a_receipt_waits_for_earlier_frames_in_other_groups_and_so_does_an_error() {
    let mut rig = Rig::new(Version::V1_2);
    rig.read(&frames(&[
        "SEND|destination:/queue/a@eu",
        "SEND|destination:/queue/a|receipt:1",
        "SEND|destination:/queue/refused|receipt:2",
        "SEND|destination:/queue/a|receipt:3",
        "DISCONNECT|receipt:4",
    ]));
    assert!(rig.answer(1));
    assert_eq!(said(&mut rig), [""; 0]);
    rig.settle();
    assert_eq!(said(&mut rig), ["RECEIPT1", "ERROR2"]);
}

#[test]
fn a_request_waits_until_the_queue_for_its_reply_exists() {
    let mut rig = Rig::new(Version::V1_2);
    rig.read(&frames(&["SEND|destination:/queue/a@eu|receipt:1"]));
    rig.settle();
    rig.read(&frames(&["SEND|destination:/queue/a@eu|reply-to:/temp-queue/r|receipt:2"]));
    assert_eq!([rig.answer(0), rig.answer(1), rig.answer(0)], [false, true, true]);
    assert_eq!(said(&mut rig), ["RECEIPT1", "RECEIPT2"]);
}

#[test]
fn in_auto_mode_a_message_is_acknowledged_only_once_it_is_written() {
    let mut rig = Rig::new(Version::V1_2);
    let send = "SEND|destination:/queue/a";
    rig.read(&frames(&[send, send, "SUBSCRIBE|id:1|destination:/queue/a|prefetch-count:1"]));
    assert!(rig.answer(0));
    rig.front.handle_taken();
    assert_eq!((rig.answer(0), said(&mut rig)), (false, vec!["MESSAGE".to_owned()]));
    rig.front.handle_taken();
    assert_eq!((rig.answer(0), said(&mut rig)), (true, vec!["MESSAGE".to_owned()]));
}

#[test]
fn a_silent_client_gets_three_intervals_and_a_second_look() {
    let at = |millis| Moment::ZERO + Duration::from_millis(millis);
    let mut pulse = Pulse::new(HeartBeat { sends: 1000, wants: 0 }, at(0));
    assert_eq!((pulse.is_flat(at(2999)), pulse.next_deadline()), (false, Some(at(3000))));
    // The server has been frozen, and finds the client's heart-beats when it reads again.
    assert!(!pulse.is_flat(at(60_000)) && !pulse.is_due(at(60_000)));
    pulse.handle_heard(at(60_001));
    assert_eq!([61_000, 63_001, 63_101].map(|now| pulse.is_flat(at(now))), [false, false, true]);
}
