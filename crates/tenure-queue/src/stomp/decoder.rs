//! Finds frames in a stream. It looks at each byte a fixed number of times, however the stream is
//! cut up, and copies none.

use std::ops::Range;

use memchr::{memchr, memchr2};

use super::frame::{Frame, Span, Version, is_escaped};
use crate::limits::{BODY_BYTES, HEADER_BYTES};

/// The most bytes before a frame's body: a message's headers, all escaped, and the protocol's.
pub const HEAD_BYTES: usize = 2 * HEADER_BYTES + (16 << 10);
const COMMAND_BYTES: usize = 32;
/// An empty buffer keeps no more memory than this.
const KEPT_BYTES: usize = 256 << 10;

/// Bytes that are no frame. The stream cannot be read any further.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FrameError {
    /// The first line is no command.
    #[error("this is not STOMP: a frame starts with a command in capitals, on a line of its own")]
    Command,
    /// A header has no name or no colon.
    #[error("a header is NAME:VALUE, and an empty line ends the headers")]
    Header,
    /// A backslash starts no escape of this version.
    #[error("a header has an undefined escape; a backslash is written as two")]
    Escape,
    /// The headers are not text.
    #[error("headers must be UTF-8")]
    Encoding,
    /// `content-length` is no number.
    #[error("content-length is not a number of bytes")]
    Length,
    /// The body goes on after `content-length` bytes.
    #[error("the body is longer than content-length says; that counts bytes, not characters")]
    Terminator,
    /// The headers are past the limit.
    #[error("a frame's headers are at most {HEAD_BYTES} bytes")]
    HeadTooLarge,
    /// The body is past this limit.
    #[error("a frame's body is at most {0} bytes")]
    BodyTooLarge(usize),
}

/// What comes next. Positions count from the start of the frame.
#[derive(Clone, Copy, Debug)]
enum Part {
    Command,
    Header { line: usize },
    Body { start: usize, length: Option<usize> },
}

/// A read buffer that yields frames.
pub struct Decoder {
    buffer: Vec<u8>,
    /// Where in `buffer` the next frame starts.
    start: usize,
    /// How much of that frame has been searched.
    seen: usize,
    part: Part,
    command: usize,
    /// Whether the command's line ended in CRLF, which older versions then get to use too.
    uses_crlf: bool,
    spans: Vec<Span>,
    version: Version,
    body_limit: usize,
}

impl Default for Decoder {
    fn default() -> Self {
        Self {
            buffer: Vec::new(),
            start: 0,
            seen: 0,
            part: Part::Command,
            command: 0,
            uses_crlf: false,
            spans: Vec::new(),
            version: Version::V1_2,
            body_limit: BODY_BYTES,
        }
    }
}

impl Decoder {
    /// Reads the frames from here on as `version`. It starts with 1.2.
    pub fn set_version(&mut self, version: Version) {
        self.version = version;
    }

    /// Refuses larger bodies than this. It starts with [`BODY_BYTES`].
    pub fn set_body_limit(&mut self, bytes: usize) {
        self.body_limit = bytes;
    }

    /// The buffer, with room for `bytes` more. The caller may only append to it.
    pub fn buffer(&mut self, bytes: usize) -> &mut Vec<u8> {
        if self.start >= self.buffered() {
            self.buffer.drain(..self.start);
            self.start = 0;
        }
        if self.buffer.is_empty() {
            self.buffer.shrink_to(KEPT_BYTES.max(bytes));
        }
        self.buffer.reserve(bytes);
        &mut self.buffer
    }

    /// Appends `bytes`.
    pub fn push(&mut self, bytes: &[u8]) {
        self.buffer(bytes.len()).extend_from_slice(bytes);
    }

    /// Drops what is in the buffer.
    pub fn clear(&mut self) {
        (self.start, self.seen, self.part) = (self.buffer.len(), 0, Part::Command);
    }

    /// How many bytes are not yet part of a frame that was taken.
    pub fn buffered(&self) -> usize {
        self.buffer.len() - self.start
    }

    /// Takes the next frame, if all of it is here. Heart-beats are passed over.
    pub fn next_frame(&mut self) -> Result<Option<Frame<'_>>, FrameError> {
        let (body, is_sized) = loop {
            let next = match self.part {
                Part::Command => self.read_command()?,
                Part::Header { line } => self.read_header(line)?,
                Part::Body { start, length } => match self.find_end(start, length)? {
                    Some(end) => break (start..end, length.is_some()),
                    None => None,
                },
            };
            let Some(next) = next else { return Ok(None) };
            self.part = next;
        };
        let bytes = &self.buffer[self.start..];
        let head = str::from_utf8(&bytes[..body.start]).map_err(|_| FrameError::Encoding)?;
        (self.start, self.seen, self.part) = (self.start + body.end + 1, 0, Part::Command);
        let command = &head[..self.command];
        Ok(Some(Frame { command, body: &bytes[body], is_sized, head, spans: &self.spans }))
    }

    fn read_command(&mut self) -> Result<Option<Part>, FrameError> {
        let is_beat = |byte: &&u8| matches!(byte, b'\n' | b'\r');
        self.start += self.buffer[self.start..].iter().take_while(is_beat).count();
        let bytes = &self.buffer[self.start..];
        let letters = bytes.iter().take(COMMAND_BYTES).take_while(|it| it.is_ascii_uppercase());
        self.command = letters.count();
        self.uses_crlf = match bytes[self.command..] {
            [] | [b'\r'] => return Ok(None),
            [b'\n', ..] => false,
            [b'\r', b'\n', ..] => true,
            _ => return Err(FrameError::Command),
        };
        self.spans.clear();
        self.seen = self.command + 1 + usize::from(self.uses_crlf);
        Ok(Some(Part::Header { line: self.seen }))
    }

    fn read_header(&mut self, line: usize) -> Result<Option<Part>, FrameError> {
        let bytes = &mut self.buffer[self.start..];
        let window = bytes.len().min(HEAD_BYTES);
        let Some(found) = memchr2(b'\n', 0, &bytes[self.seen..window]) else {
            self.seen = window;
            return if window == HEAD_BYTES { Err(FrameError::HeadTooLarge) } else { Ok(None) };
        };
        let mut end = self.seen + found;
        if bytes[end] == 0 {
            return Err(FrameError::Header);
        }
        self.seen = end + 1;
        if (self.uses_crlf || self.version == Version::V1_2) && bytes[end - 1] == b'\r' {
            end -= 1;
        }
        if end == line {
            return Ok(Some(Part::Body { start: self.seen, length: self.content_length()? }));
        }
        let colon = bytes[line..end].iter().position(|&byte| byte == b':');
        let colon = line + colon.ok_or(FrameError::Header)?;
        let mut span = Span { name: line..colon, value: colon + 1..end };
        if self.version == Version::V1_0 {
            span = Span { name: trim(bytes, span.name), value: trim(bytes, span.value) };
        } else if bytes[line..end].contains(&b'\\') && is_escaped(&bytes[..self.command]) {
            span.name.end = line + unescape(&mut bytes[line..colon], self.version)?;
            span.value.end = colon + 1 + unescape(&mut bytes[colon + 1..end], self.version)?;
        }
        if span.name.is_empty() {
            return Err(FrameError::Header);
        }
        self.spans.push(span);
        Ok(Some(Part::Header { line: self.seen }))
    }

    fn content_length(&self) -> Result<Option<usize>, FrameError> {
        let bytes = &self.buffer[self.start..];
        let span = self.spans.iter().find(|span| &bytes[span.name.clone()] == b"content-length");
        let Some(digits) = span.map(|span| bytes[span.value.clone()].trim_ascii()) else {
            return Ok(None);
        };
        if digits.is_empty() || !digits.iter().all(u8::is_ascii_digit) {
            return Err(FrameError::Length);
        }
        let add = |sum: usize, digit: &u8| sum.checked_mul(10)?.checked_add((digit - b'0').into());
        let length = digits.iter().try_fold(0, add).filter(|&length| length <= self.body_limit);
        length.map(Some).ok_or(FrameError::BodyTooLarge(self.body_limit))
    }

    fn find_end(
        &mut self,
        start: usize,
        length: Option<usize>,
    ) -> Result<Option<usize>, FrameError> {
        let bytes = &self.buffer[self.start..];
        if let Some(length) = length {
            return match bytes.get(start + length) {
                None => Ok(None),
                Some(0) => Ok(Some(start + length)),
                Some(_) => Err(FrameError::Terminator),
            };
        }
        let end = memchr(0, &bytes[self.seen..]).map(|found| self.seen + found);
        self.seen = end.unwrap_or(bytes.len());
        if self.seen - start > self.body_limit {
            return Err(FrameError::BodyTooLarge(self.body_limit));
        }
        Ok(end)
    }
}

fn trim(bytes: &[u8], range: Range<usize>) -> Range<usize> {
    let text = bytes[range.clone()].trim_ascii_start();
    let start = range.end - text.len();
    start..start + text.trim_ascii_end().len()
}

/// Unescapes `text` where it is, and returns its new length.
fn unescape(text: &mut [u8], version: Version) -> Result<usize, FrameError> {
    let (mut from, mut to) = (0, 0);
    while let Some(&byte) = text.get(from) {
        from += usize::from(byte == b'\\');
        text[to] = match (byte, text.get(from)) {
            (b'\\', Some(b'\\')) => b'\\',
            (b'\\', Some(b'c')) => b':',
            (b'\\', Some(b'n')) => b'\n',
            (b'\\', Some(b'r')) if version == Version::V1_2 => b'\r',
            (b'\\', _) => return Err(FrameError::Escape),
            _ => byte,
        };
        (from, to) = (from + 1, to + 1);
    }
    // What is left over may be half a character, and the whole head is checked as UTF-8.
    text[to..].fill(b' ');
    Ok(to)
}
