//! Styles by role, and the terminal's limits. Panes draw in these roles and in Unicode, whatever the terminal.
//! `Theme::finish` then turns the finished frame into the colours and glyphs that the terminal has.

use ratatui::buffer::Buffer;
use ratatui::style::{Color, Modifier, Style};

/// What the terminal can show.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Theme {
    /// Whether colours are used. Without them, only bold, dim, underline and reverse are.
    pub colour: bool,
    /// Every glyph is replaced by an ASCII one.
    pub ascii: bool,
    /// Charts are drawn in half blocks, for a font without Braille.
    pub blocks: bool,
}

pub(crate) const DIM: Style = Style::new().dim();
pub(crate) const STRONG: Style = Style::new().bold();
pub(crate) const CURSOR: Style = Style::new().reversed();
/// Added to bytes that differ from the last packet of their kind.
pub(crate) const CHANGED_BYTES: Style = Style::new().not_dim().bold().underlined();

pub(crate) const ACCENT: Style = role(0);
pub(crate) const GOOD: Style = role(1);
/// Something under way, or asked for and not yet granted. Also the packets that we send.
pub(crate) const PENDING: Style = role(2);
pub(crate) const BAD: Style = role(3);
pub(crate) const FOCUSED_TITLE: Style = role(4).bold();
pub(crate) const HEADER_BYTES: Style = role(5);
const EVEN_FIELD_BYTES: Style = role(6);
const SERIES: [Style; 4] = [role(7), GOOD, PENDING, role(8)];

/// The flame graph's boxes, by whose code they are.
pub(crate) const APPLICATION_CODE: Style = GOOD;
pub(crate) const LIBRARY_CODE: Style = SERIES[0];
pub(crate) const KERNEL_CODE: Style = PENDING;

/// Each role's colour, and what marks the role where there is no colour.
/// Yellow, white and black are not used: each vanishes on a light or a dark background.
const PALETTE: [(Style, Color, Modifier); 9] = [
    (ACCENT, Color::Cyan, Modifier::BOLD),
    (GOOD, Color::Green, Modifier::empty()),
    (PENDING, Color::Magenta, Modifier::empty()),
    (BAD, Color::Red, Modifier::BOLD),
    (FOCUSED_TITLE, Color::Cyan, Modifier::REVERSED),
    (HEADER_BYTES, Color::Magenta, Modifier::BOLD),
    (EVEN_FIELD_BYTES, Color::Cyan, Modifier::UNDERLINED),
    (SERIES[0], Color::Cyan, Modifier::empty()),
    (SERIES[3], Color::Blue, Modifier::empty()),
];

/// A style whose colour is only a placeholder, until [`Theme::finish`] looks it up in [`PALETTE`].
const fn role(number: u8) -> Style {
    Style::new().fg(Color::Indexed(number))
}

pub(crate) fn cursor(has_focus: bool) -> Style {
    if has_focus { CURSOR } else { STRONG }
}

pub(crate) fn series(nth: usize) -> Style {
    SERIES[nth % SERIES.len()]
}

/// The bytes of a packet's `nth` field. The styles alternate, so that the edges of fields show.
pub(crate) fn field_bytes(nth: usize) -> Style {
    [EVEN_FIELD_BYTES, GOOD][nth % 2]
}

impl Theme {
    pub(crate) fn from_environment(force_ascii: bool, blocks: bool) -> Self {
        let set = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        // With no locale at all, as in most containers, the terminal itself is nearly always UTF-8.
        let locale = ["LC_ALL", "LC_CTYPE", "LANG"].into_iter().find_map(set);
        let is_narrow =
            locale.is_some_and(|locale| !locale.to_lowercase().replace('-', "").contains("utf8"));
        let is_basic = set("TERM")
            .is_some_and(|term| term == "linux" || term == "dumb" || term.starts_with("vt"));
        Self {
            colour: set("NO_COLOR").is_none(),
            ascii: force_ascii || is_narrow || is_basic,
            blocks,
        }
    }

    /// Gives a finished frame its real colours, and replaces the glyphs that the terminal lacks.
    pub(crate) fn finish(self, buffer: &mut Buffer) {
        for cell in &mut buffer.content {
            if cell.fg != Color::Reset
                && let Some(&(_, colour, instead)) =
                    PALETTE.iter().find(|(role, ..)| role.fg == Some(cell.fg))
            {
                // Under NO_COLOR, crossterm turns any colour into a reset, which would also clear bold and reverse.
                cell.fg = if self.colour { colour } else { Color::Reset };
                if !self.colour {
                    cell.modifier |= instead;
                }
            }
            if cell.symbol().is_ascii() {
                continue;
            }
            let glyph = cell.symbol().chars().next().unwrap_or('?');
            if self.ascii {
                cell.set_char(ascii_for(glyph));
            } else if self.blocks
                && let Some(block) = by_halves(glyph, ['█', '▀', '▄'])
            {
                cell.set_char(block);
            }
        }
    }
}

/// The stand-in for a Braille glyph, by which of its halves have dots. `None` for any other glyph.
fn by_halves(glyph: char, [both, upper, lower]: [char; 3]) -> Option<char> {
    let dots = u8::try_from(u32::from(glyph).checked_sub('⠀'.into())?).ok()?;
    // Unicode numbers a glyph's dots by bit: 0x1b is the upper two rows, and 0xe4 the lower two.
    Some(match (dots & 0x1b != 0, dots & 0xe4 != 0) {
        (true, true) => both,
        (true, false) => upper,
        (false, true) => lower,
        (false, false) => ' ',
    })
}

fn ascii_for(glyph: char) -> char {
    match glyph {
        '─' | '▃' | '▄' => '-',
        '│' | '┊' | '▏' | '┃' => '|',
        '╭' | '╮' | '╰' | '╯' | '├' | '┤' | '┬' | '┴' => '+',
        '←' => '<',
        '→' | '▸' => '>',
        '↑' | '▲' => '^',
        '↓' | '▾' => 'v',
        '·' | '▂' | '░' => '.',
        '…' | '≈' => '~',
        '●' => '*',
        '×' => 'x',
        '▁' => '_',
        '▅' | '▆' => '=',
        '▇' | '█'..='▎' => '#',
        _ => by_halves(glyph, ['|', '-', '_']).unwrap_or('?'),
    }
}
