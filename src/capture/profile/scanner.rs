//! The tokens of a JSON profile, read from a stream.
//!
//! No JSON library reads these files: they stand among log lines, repeat keys, and hold names
//! exactly as the model has them, with nothing escaped and in any encoding.

use std::io::{self, Read};

use super::log::Log;

/// The longest name or number that is accepted.
const MAX_TOKEN: usize = 64 << 10;
const BUFFER: usize = 4 * MAX_TOKEN;
/// A number's digits and separators fit in this many bytes, in any locale.
const MAX_NUMBER: usize = 48;
/// Arm NN prints every time with this many decimals.
const DECIMALS: usize = 6;
/// The key that opens a profile.
const MARKER: &[u8] = b"\"ArmNN\"";

/// Why a profile could not be read to its end.
#[derive(Debug, thiserror::Error)]
pub(super) enum ScanError {
    #[error("the file ends inside the profile")]
    End,
    #[error("the file is damaged by a block of NUL bytes, as a crash or a power cut leaves")]
    Zeros,
    #[error("expected {0}")]
    Expected(&'static str),
    #[error("{0}")]
    Limit(&'static str),
    #[error("{0}")]
    Io(#[from] io::Error),
}

pub(super) type Result<T> = std::result::Result<T, ScanError>;

pub(super) struct Scanner {
    source: Box<dyn Read + Send>,
    buffer: Vec<u8>,
    /// Where the unread part of the buffer starts.
    at: usize,
    is_at_end: bool,
    /// The lines that came before the buffer.
    lines_before: usize,
}

impl Scanner {
    pub(super) fn new(source: Box<dyn Read + Send>) -> Self {
        Self {
            source,
            buffer: Vec::with_capacity(BUFFER),
            at: 0,
            is_at_end: false,
            lines_before: 0,
        }
    }

    /// The line that is being read, from 1.
    pub(super) fn line(&self) -> usize {
        1 + self.lines_before + memchr::memchr_iter(b'\n', &self.buffer[..self.at]).count()
    }

    /// What is unread: at least a token's worth, unless the file ends sooner.
    #[inline]
    fn window(&mut self) -> Result<&[u8]> {
        if self.buffer.len() - self.at < MAX_TOKEN && !self.is_at_end {
            self.refill()?;
        }
        Ok(&self.buffer[self.at..])
    }

    #[cold]
    fn refill(&mut self) -> Result<()> {
        self.lines_before = self.line() - 1;
        self.buffer.drain(..std::mem::take(&mut self.at));
        let room = BUFFER - self.buffer.len();
        self.is_at_end = (&mut self.source)
            .take(room as u64)
            .read_to_end(&mut self.buffer)?
            < room;
        Ok(())
    }

    /// Moves into the next profile's object, past at most `most` bytes of other text, which go to `log`. False if
    /// there is no further profile.
    pub(super) fn find_profile(&mut self, most: usize, log: &mut Log) -> Result<bool> {
        let mut passed = 0;
        while passed < most {
            let window = self.window()?;
            let (skip, is_marker) = match memchr::memmem::find(window, MARKER) {
                Some(start) => (start + MARKER.len(), true),
                None if window.len() < MAX_TOKEN => {
                    log.add(window);
                    return Ok(false);
                }
                // The marker may be cut in two.
                None => (window.len() - MARKER.len(), false),
            };
            log.add(&window[..skip]);
            self.at += skip;
            passed += skip;
            if is_marker && self.is_next(b':')? && self.is_next(b'{')? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The next byte after white space and commas. Commas are ignored because Arm NN leaves stray ones.
    #[inline]
    pub(super) fn peek(&mut self) -> Result<u8> {
        loop {
            let window = self.window()?;
            let blanks = window
                .iter()
                .take_while(|byte| matches!(byte, 1..=b' ' | b','))
                .count();
            let next = window.get(blanks).copied();
            self.at += blanks;
            match next {
                Some(0) => return Err(ScanError::Zeros),
                Some(byte) => return Ok(byte),
                None if self.is_at_end => return Err(ScanError::End),
                None => {}
            }
        }
    }

    /// Takes `byte` if it comes next.
    #[inline]
    pub(super) fn is_next(&mut self, byte: u8) -> Result<bool> {
        let is_next = self.peek()? == byte;
        self.at += usize::from(is_next);
        Ok(is_next)
    }

    /// The key of an object's next member, with its colon; absent at the object's end.
    pub(super) fn key(&mut self) -> Result<Option<Vec<u8>>> {
        if self.is_next(b'}')? {
            return Ok(None);
        }
        let key = self.text_before(b":")?;
        self.is_next(b':')?;
        Ok(Some(key))
    }

    pub(super) fn text(&mut self) -> Result<Vec<u8>> {
        self.text_before(b",}]\"")
    }

    /// Quoted text. Arm NN does not escape quotes, so only one that is followed by one of `followers` ends it.
    fn text_before(&mut self, followers: &[u8]) -> Result<Vec<u8>> {
        if !self.is_next(b'"')? {
            return Err(ScanError::Expected("a name in quotes, or a closing brace"));
        }
        let window = self.window()?;
        let is_last = window.len() < MAX_TOKEN;
        let window = &window[..window.len().min(MAX_TOKEN)];
        let mut quotes = memchr::memchr_iter(b'"', window);
        let end = quotes.find(|end| {
            window[end + 1..]
                .trim_ascii_start()
                .first()
                .is_some_and(|next| followers.contains(next))
        });
        match end {
            Some(end) if window[..end].contains(&0) => Err(ScanError::Zeros),
            Some(end) => {
                let text = window[..end].to_vec();
                self.at += end + 1;
                Ok(text)
            }
            None if is_last => Err(ScanError::End),
            None => Err(ScanError::Expected("the quote that ends a name")),
        }
    }

    #[inline]
    pub(super) fn number(&mut self) -> Result<f64> {
        let window = self.window()?;
        let (number, len) = match fast_float2::parse_partial(window) {
            // More digits might have followed.
            Ok((_, len)) if len == window.len() => return Err(ScanError::End),
            Ok((number, len)) if len > DECIMALS && window[len - DECIMALS - 1] == b'.' => {
                (number, len)
            }
            Ok(plain) => match (localised_number(window), window) {
                (Some(localised), _) => localised,
                // A leading zero means that these are the decimals after a decimal comma, in a file whose line breaks
                // were removed.
                (None, [b'0', b'0'..=b'9', ..]) => {
                    return Err(ScanError::Expected("a decimal point, not a decimal comma"));
                }
                (None, _) => plain,
            },
            Err(_) => return Err(ScanError::Expected("a number")),
        };
        self.at += len;
        Ok(number)
    }

    /// Passes over a value of any type, or over the rest of `depth` objects and arrays.
    pub(super) fn skip(&mut self, mut depth: usize) -> Result<()> {
        loop {
            match self.peek()? {
                b'{' | b'[' => {
                    depth += 1;
                    self.at += 1;
                }
                b'}' | b']' => {
                    depth = depth.checked_sub(1).ok_or(ScanError::Expected("a value"))?;
                    self.at += 1;
                }
                b'"' => _ = self.text_before(b":,}]\"")?,
                _ if depth == 0 => {
                    let word = self
                        .window()?
                        .iter()
                        .take_while(|byte| !b",}\"\0".contains(byte));
                    self.at += word.count();
                }
                // Nearly half of a large profile is arrays of stop times, so skip to the next bracket at once.
                _ => {
                    let window = self.window()?;
                    let end = memchr::memchr3(b']', b'"', b'}', window).unwrap_or(window.len());
                    self.at += memchr::memchr3(b'[', b'{', 0, &window[..end]).unwrap_or(end);
                }
            }
            if depth == 0 {
                return Ok(());
            }
        }
    }
}

/// Reads a time that Arm NN printed in the application's locale, such as `47,041000` or `1,047.041000`,
/// and returns it with its length. This is unambiguous, because Arm NN gives each time a line of its own.
#[cold]
fn localised_number(window: &[u8]) -> Option<(f64, usize)> {
    let len = window
        .iter()
        .take(MAX_NUMBER)
        .position(|byte| *byte == b'\n')?;
    let line = window[..len].trim_ascii_end();
    let line = line.strip_suffix(b",").unwrap_or(line);
    let [whole @ .., b',' | b'.'] = &line[..line.len().checked_sub(DECIMALS)?] else {
        return None;
    };
    let is_separator = |byte: &u8| b",.' ".contains(byte) || !byte.is_ascii();
    let groups = Vec::from_iter(whole.split(is_separator).filter(|group| !group.is_empty()));
    if groups.iter().skip(1).any(|group| group.len() != 3) {
        return None;
    }
    let digits = [&groups.concat(), &b"."[..], &line[line.len() - DECIMALS..]].concat();
    Some((fast_float2::parse(digits).ok()?, line.len()))
}
