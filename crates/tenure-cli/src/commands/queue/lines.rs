//! Cutting input into messages.

use std::io::{self, BufRead, BufReader, Read};

use tenure::queue::limits::BODY_BYTES;

/// A batch takes no more messages once it has this many bytes.
const BATCH_BYTES: usize = 64 << 10;
const MARK: &[u8] = "\u{feff}".as_bytes();

/// Messages, side by side.
#[derive(Default)]
pub struct Batch {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

/// Reads lines, or records that end in a NUL and are taken as they are.
pub struct Lines<R> {
    input: BufReader<R>,
    is_null: bool,
    is_first: bool,
}

impl Batch {
    pub fn push(&mut self, message: &[u8]) {
        self.bytes.extend_from_slice(message);
        self.ends.push(self.bytes.len());
    }

    pub fn messages(&self) -> impl Iterator<Item = &[u8]> {
        let starts = [0].into_iter().chain(self.ends.iter().copied());
        starts.zip(&self.ends).map(|(start, &end)| &self.bytes[start..end])
    }
}

impl<R: Read> Lines<R> {
    pub fn new(input: R, is_null: bool) -> Self {
        Self { input: BufReader::with_capacity(BATCH_BYTES, input), is_null, is_first: true }
    }

    /// Waits for one message, and adds those that need no waiting. One that is too large is cut
    /// off, but stays too large.
    pub fn next_batch(&mut self) -> io::Result<Option<Batch>> {
        let (mut batch, mut line) = (Batch::default(), Vec::new());
        let end = if self.is_null { 0 } else { b'\n' };
        let most = (MARK.len() + BODY_BYTES + "\r\n".len() + 1) as u64;
        while batch.ends.is_empty()
            || (batch.bytes.len() < BATCH_BYTES && self.input.buffer().contains(&end))
        {
            line.clear();
            self.input.by_ref().take(most).read_until(end, &mut line)?;
            let mut message = &line[..];
            if std::mem::take(&mut self.is_first) && !self.is_null {
                message = first_line(message)?;
            }
            if message.is_empty() {
                return Ok(None);
            }
            message = message.strip_suffix(&[end]).unwrap_or(message);
            batch.push(message.strip_suffix(b"\r").filter(|_| !self.is_null).unwrap_or(message));
        }
        Ok(Some(batch))
    }
}

/// Takes off a byte-order mark, and refuses a file whose lines would come out wrong.
fn first_line(line: &[u8]) -> io::Result<&[u8]> {
    let is_only_line = !line.ends_with(b"\n");
    let cause = match line {
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => "it is UTF-16; convert it to UTF-8, or give --null",
        [inner @ .., _] if is_only_line && inner.contains(&b'\r') => {
            "its lines end in CR alone; convert them to LF, or give --null"
        }
        _ => return Ok(line.strip_prefix(MARK).unwrap_or(line)),
    };
    Err(io::Error::other(cause))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn messages(input: impl Read, is_null: bool) -> io::Result<Vec<Vec<u8>>> {
        let (mut lines, mut all) = (Lines::new(input, is_null), Vec::new());
        while let Some(batch) = lines.next_batch()? {
            all.extend(batch.messages().map(<[u8]>::to_vec));
        }
        Ok(all)
    }

    #[test]
    fn a_file_gives_the_same_messages_however_it_was_saved() {
        for input in [" a \n\nb\n", " a \n\nb", " a \r\n\r\nb\r\n", "\u{feff} a \r\n\nb"] {
            let (early, late) = input.as_bytes().split_at(2);
            assert_eq!(messages(early.chain(late), false).unwrap(), [&b" a "[..], b"", b"b"]);
        }
        for empty in ["", "\u{feff}"] {
            assert!(messages(empty.as_bytes(), false).unwrap().is_empty());
        }
        for (input, cause) in [(&b"\xff\xfea\0\n\0"[..], "UTF-16"), (b"a\rb\r", "CR alone")] {
            assert!(messages(input, false).unwrap_err().to_string().contains(cause));
        }
    }

    #[test]
    fn records_are_taken_as_they_are() {
        let read = messages(&b"\xff\xfea\r\nb\r\0\0c"[..], true).unwrap();
        assert_eq!(read, [&b"\xff\xfea\r\nb\r"[..], b"", b"c"]);
    }

    #[test]
    fn the_largest_line_passes_and_an_endless_one_is_not_kept() {
        let largest = [MARK, &vec![b'x'; BODY_BYTES], b"\r\n"].concat();
        assert!(messages(&largest[..], false).unwrap() == [vec![b'x'; BODY_BYTES]]);
        let batch = Lines::new(MARK.chain(io::repeat(b'x')), false).next_batch().unwrap().unwrap();
        assert!((BODY_BYTES + 1..BODY_BYTES + 9).contains(&batch.bytes.len()));
    }
}
