//! A packet as text or as a JSON line. Millions a second may pass, so the parts that lines share are formatted once.

use crate::model::{Arrival, Direction, Kind, PacketNo, TargetId};
use crate::wire::{self, Coverage, Dissector, FieldTree, Packet, Run};

/// The most bytes of one packet that a text echo shows.
const MAX_HEX: usize = 1 << 20;
const DIGITS: &[u8; 16] = b"0123456789abcdef";

/// The form of plain mode's lines.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    /// Aligned text, for people.
    Text,
    /// JSON, for programs.
    Json,
}

/// A byte as the right-hand side of a hex dump shows it.
pub(crate) const fn printable(byte: u8) -> u8 {
    if byte.is_ascii_graphic() || byte == b' ' {
        byte
    } else {
        b'.'
    }
}

/// For each byte: its two hex digits, and its printable form.
const GLYPHS: [[u8; 3]; 256] = {
    let mut glyphs = [[0; 3]; 256];
    let mut byte = 0;
    while byte < 256 {
        glyphs[byte] = [DIGITS[byte >> 4], DIGITS[byte & 15], printable(byte as u8)];
        byte += 1;
    }
    glyphs
};

/// Turns arrival times into seconds since the first thing that happened.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Clock {
    epoch: Option<Arrival>,
}

impl Clock {
    pub(crate) fn saw(&mut self, at: Option<Arrival>) {
        self.epoch = self.epoch.or(at);
    }

    /// The seconds up to `at`. `None` for a file that keeps no arrival times.
    pub(crate) fn seconds(&mut self, at: Arrival) -> Option<f64> {
        if !at.is_known() {
            return None;
        }
        let epoch = *self.epoch.get_or_insert(at);
        Some(at.since(epoch).as_micros() as f64 / 1e6)
    }

    /// The start of every line of text.
    pub(crate) fn prefix(&mut self, at: Arrival, target: Option<TargetId>) -> String {
        let target = target
            .map(|target| format!("[{target}]"))
            .unwrap_or_default();
        format!("{:8.3} {target:<4}", self.seconds(at).unwrap_or(0.0))
    }
}

pub(super) struct PacketLines {
    pub(crate) clock: Clock,
    style: Style,
    /// What all lines of the current run start with.
    prefix: Vec<u8>,
    /// The previous packet's kind, with the text that a line has for that kind.
    kind: (Option<Kind>, Vec<u8>),
    summary: String,
}

impl PacketLines {
    pub(crate) fn new(style: Style) -> Self {
        Self {
            clock: Clock::default(),
            style,
            prefix: Vec::new(),
            kind: (None, Vec::new()),
            summary: String::new(),
        }
    }

    pub(crate) fn start(&mut self, target: TargetId, run: &Run<'_>) {
        let prefix = match self.style {
            Style::Text => {
                let arrow = if run.direction == Direction::In {
                    "<-"
                } else {
                    "->"
                };
                format!("{} {arrow} #", self.clock.prefix(run.at, Some(target)))
            }
            Style::Json => {
                let time = serde_json::Value::from(self.clock.seconds(run.at));
                let direction = run.direction.name();
                format!(
                    r#"{{"event":"packet","time":{time},"target":{target},"direction":"{direction}","packet":"#
                )
            }
        };
        self.prefix = prefix.into_bytes();
    }

    #[inline]
    pub(crate) fn write(
        &mut self,
        out: &mut Vec<u8>,
        number: PacketNo,
        packet: Packet<'_>,
        dissector: &dyn Dissector,
    ) {
        let kind = packet.kind();
        if self.kind.0.replace(kind) != Some(kind) {
            self.kind.1 = match self.style {
                Style::Text => format!(" {}  ", kind.name).into_bytes(),
                Style::Json => format!(
                    r#","kind":"{}","code":"{}","summary":"#,
                    kind.name,
                    kind.code()
                )
                .into_bytes(),
            };
        }

        let coverage = wire::describe(dissector, packet, &mut self.summary);
        out.extend_from_slice(&self.prefix);
        out.extend_from_slice(itoa::Buffer::new().format(number.0).as_bytes());
        out.extend_from_slice(&self.kind.1);
        match self.style {
            Style::Text => {
                out.extend_from_slice(self.summary.as_bytes());
                out.push(b'\n');
                if coverage != Coverage::All {
                    outline(out, &FieldTree::of(dissector, packet));
                }
                hex_dump(out, packet.bytes);
            }
            Style::Json => {
                serde_json::to_writer(&mut *out, &self.summary)
                    .expect("writing a string to memory cannot fail");
                out.extend_from_slice(br#","length":"#);
                out.extend_from_slice(itoa::Buffer::new().format(packet.bytes.len()).as_bytes());
                out.extend_from_slice(br#","hex":""#);
                out.extend(packet.bytes.iter().flat_map(|byte| {
                    [GLYPHS[usize::from(*byte)][0], GLYPHS[usize::from(*byte)][1]]
                }));
                out.extend_from_slice(b"\"}\n");
            }
        }
    }
}

#[inline]
fn hex_dump(out: &mut Vec<u8>, bytes: &[u8]) {
    // The columns of a line: a right-aligned offset, 16 bytes of hex with a gap after 8, and the same as text.
    const HEX_AT: usize = 14;
    const TEXT_AT: usize = HEX_AT + 16 * 3 + 2;
    for (row, bytes) in bytes[..bytes.len().min(MAX_HEX)].chunks(16).enumerate() {
        let mut line = [b' '; TEXT_AT + 17];
        for (place, digit) in line[..HEX_AT - 2]
            .iter_mut()
            .rev()
            .take(if row < 0x1000 { 4 } else { 5 })
            .enumerate()
        {
            *digit = DIGITS[(row * 16) >> (4 * place) & 15];
        }
        for (column, byte) in (0..16).zip(bytes) {
            let [high, low, text] = GLYPHS[usize::from(*byte)];
            let at = HEX_AT + 3 * column + column / 8;
            line[at] = high;
            line[at + 1] = low;
            line[TEXT_AT + column] = text;
        }
        line[TEXT_AT + bytes.len()] = b'\n';
        // Copying the whole array and then truncating is faster than a copy of variable length.
        let end = out.len() + TEXT_AT + bytes.len() + 1;
        out.extend_from_slice(&line);
        out.truncate(end);
    }

    if bytes.len() > MAX_HEX {
        out.extend_from_slice(
            format!("        and {} more bytes\n", bytes.len() - MAX_HEX).as_bytes(),
        );
    }
}

/// Writes a line for each group and each top-level field. A group's line already has its fields.
fn outline(out: &mut Vec<u8>, tree: &FieldTree) {
    let shown = tree.fields.iter().filter(|field| {
        (field.is_group || field.depth == 0) && field.role != wire::FieldRole::Header
    });
    for field in shown {
        out.resize(out.len() + 8 + 2 * field.depth, b' ');
        for part in [field.name, ": ", &field.value, "\n"] {
            out.extend_from_slice(part.as_bytes());
        }
    }
}
