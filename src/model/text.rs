//! A peer's bytes as text that is safe for any terminal or file.

use std::borrow::Cow;

use unicode_truncate::UnicodeTruncateStr;
use unicode_width::UnicodeWidthStr;

/// The most bytes of one string that are kept. The hex views still show all of it.
pub(crate) const MAX_TEXT: usize = 1024;

/// Decodes `bytes` as UTF-8, and escapes every character that could control a terminal. The result is "clean" text.
pub(crate) fn clean(bytes: &[u8]) -> String {
    let kept = &bytes[..bytes.len().min(MAX_TEXT)];
    let mut text = String::with_capacity(kept.len());
    for c in String::from_utf8_lossy(kept).chars() {
        if controls_terminal(c) {
            text.extend(c.escape_default());
        } else {
            text.push(c);
        }
    }
    if kept.len() < bytes.len() {
        text.push_str("...");
    }
    text
}

/// Fits `text` into `width` columns by leaving out its middle: layers' names differ at both ends.
pub(crate) fn shorten<'a>(text: &'a str, width: usize, ellipsis: &str) -> Cow<'a, str> {
    if text.width() <= width {
        return text.into();
    }
    let Some(room) = width.checked_sub(ellipsis.width()) else {
        return text.unicode_truncate(width).0.into();
    };
    let (end, end_width) = text.unicode_truncate_start(room.div_ceil(2));
    let (start, _) = text.unicode_truncate(room - end_width);
    format!("{start}{ellipsis}{end}").into()
}

/// The end of a message about a mistyped word, such as "; did you mean timeline?". Empty if no known word is close.
pub(crate) fn did_you_mean<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    /// On Jaro's scale, from 0 to 1.
    const LEAST_SIMILARITY: f64 = 0.8;
    let scored = known
        .into_iter()
        .map(|name| (strsim::jaro(word, name), name));
    match scored.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((score, name)) if score > LEAST_SIMILARITY => format!("; did you mean {name}?"),
        _ => String::new(),
    }
}

/// Control characters, line separators, and the marks that reorder text.
fn controls_terminal(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Appends formatted text to a `String`, which cannot fail.
#[macro_export]
macro_rules! append {
    ($out:expr, $($format:tt)*) => {{
        use std::fmt::Write as _;
        let _ = write!($out, $($format)*);
    }};
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_and_invalid_bytes_become_visible() {
        assert_eq!(
            clean(b"a\x1b[2J\n\xff\xc2\x9b"),
            "a\\u{1b}[2J\\n\u{fffd}\\u{9b}"
        );
        assert_eq!(clean("réseau \u{202e}".as_bytes()), "réseau \\u{202e}");
    }

    #[test]
    fn a_name_loses_its_middle() {
        let shortened = [30, 13, 1].map(|width| shorten("DepthwiseConv2D:0:13", width, ".."));
        assert_eq!(shortened, ["DepthwiseConv2D:0:13", "Depth..D:0:13", "D"]);
        assert_eq!(shorten("卷积卷积卷积", 7, "…"), "卷积…积");
    }

    #[test]
    fn long_text_is_cut_visibly() {
        assert_eq!(clean(&[b'x'; 5000]), "x".repeat(MAX_TEXT) + "...");
    }
}
