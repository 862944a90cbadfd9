//! Appends frames to a write buffer. No text that it is given can end a header or a frame.

use super::frame::{Version, is_escaped};

/// A frame that is being written.
#[must_use = "a frame ends with `body`, `text` or `end`"]
pub struct FrameWriter<'a> {
    out: &'a mut Vec<u8>,
    version: Version,
}

impl<'a> FrameWriter<'a> {
    /// Starts a frame at the end of `out`.
    pub fn new(out: &'a mut Vec<u8>, version: Version, command: &str) -> Self {
        out.extend_from_slice(command.as_bytes());
        out.push(b'\n');
        Self { out, version: if is_escaped(command.as_bytes()) { version } else { Version::V1_0 } }
    }

    /// Adds a header. What the version cannot carry is written as the escape of 1.2, and a NUL,
    /// which none can, as U+FFFD.
    pub fn header(self, name: &str, value: &str) -> Self {
        escape(self.out, name, self.version, true);
        self.out.push(b':');
        escape(self.out, value, self.version, false);
        self.out.push(b'\n');
        self
    }

    /// Adds a header if there is a value.
    pub fn optional(self, name: &str, value: Option<&str>) -> Self {
        match value {
            Some(value) => self.header(name, value),
            None => self,
        }
    }

    /// Adds a header whose value is a number.
    pub fn number(self, name: &'static str, value: impl itoa::Integer) -> Self {
        self.plain(name, |out| out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes()))
    }

    /// Adds a header whose value `write` appends, and which needs no escape.
    pub fn plain(self, name: &'static str, write: impl FnOnce(&mut Vec<u8>)) -> Self {
        self.out.extend_from_slice(name.as_bytes());
        self.out.push(b':');
        write(self.out);
        self.out.push(b'\n');
        self
    }

    /// Ends the frame with a `content-length` and `body`.
    pub fn body(self, body: &[u8]) {
        self.number("content-length", body.len()).finish(body);
    }

    /// Ends the frame with `body`, and with no `content-length` unless a NUL calls for one.
    pub fn text(self, body: &[u8]) {
        if memchr::memchr(0, body).is_some() { self.body(body) } else { self.finish(body) }
    }

    /// Ends the frame without a body.
    pub fn end(self) {
        self.finish(&[]);
    }

    fn finish(self, body: &[u8]) {
        self.out.push(b'\n');
        self.out.extend_from_slice(body);
        self.out.push(0);
    }
}

/// The length of the frame or heart-beat that `written`, the work of a [`FrameWriter`], starts with.
pub fn first_length(written: &[u8]) -> usize {
    let find = |needle: &[u8], bytes| memchr::memmem::find(bytes, needle);
    let body = find(b"\n\n", written).filter(|_| written[0] != b'\n').map(|end| end + 2);
    let Some(body) = body else { return written.len().min(1) };
    let mut lines = written[..body].split(|&byte| byte == b'\n');
    let digits = lines.find_map(|line| line.strip_prefix(b"content-length:"));
    let length = digits.and_then(|digits| str::from_utf8(digits).ok()?.parse().ok());
    length.or_else(|| find(&[0], &written[body..])).map_or(written.len(), |it: usize| body + it + 1)
}

fn escape(out: &mut Vec<u8>, text: &str, version: Version, is_name: bool) {
    let is_special = |byte: &u8| matches!(byte, b'\\' | b':' | b'\n' | b'\r' | 0);
    let mut rest = text.as_bytes();
    while let Some(at) = rest.iter().position(is_special) {
        out.extend_from_slice(&rest[..at]);
        out.extend_from_slice(match rest[at] {
            b'\\' if version > Version::V1_0 => b"\\\\",
            b':' if version > Version::V1_0 || is_name => b"\\c",
            b'\n' => b"\\n",
            b'\r' if version != Version::V1_1 => b"\\r",
            0 => "\u{fffd}".as_bytes(),
            _ => &rest[at..=at],
        });
        rest = &rest[at + 1..];
    }
    out.extend_from_slice(rest);
}
