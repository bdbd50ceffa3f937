//! Colours by role, from the terminal's own palette, and the ASCII stand-in for every glyph.

use ratatui::buffer::Buffer;
use ratatui::style::{Color, Modifier, Style};

/// What the terminal can show.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Theme {
    /// Otherwise only bold, dim, underline and reverse are used.
    pub colour: bool,
    /// Every glyph is replaced by an ASCII one.
    pub ascii: bool,
    /// Charts are drawn in half blocks, for a font without Braille.
    pub blocks: bool,
}

/// Yellow, white and black are missing: each vanishes on a light or a dark background.
const SERIES: [Color; 4] = [Color::Cyan, Color::Green, Color::Magenta, Color::Blue];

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

    /// Without colour, no colour is set at all: crossterm would reset bold and reverse instead.
    fn tint(self, colour: Color, instead: Modifier) -> Style {
        if self.colour {
            Style::new().fg(colour)
        } else {
            Style::new().add_modifier(instead)
        }
    }

    pub(crate) fn dim(self) -> Style {
        Style::new().dim()
    }

    pub(crate) fn strong(self) -> Style {
        Style::new().bold()
    }

    pub(crate) fn accent(self) -> Style {
        self.tint(Color::Cyan, Modifier::BOLD)
    }

    pub(crate) fn good(self) -> Style {
        self.tint(Color::Green, Modifier::empty())
    }

    /// Something under way, or asked for and not yet so. Also what we send.
    pub(crate) fn pending(self) -> Style {
        self.tint(Color::Magenta, Modifier::empty())
    }

    pub(crate) fn bad(self) -> Style {
        self.tint(Color::Red, Modifier::BOLD)
    }

    pub(crate) fn cursor(self, has_focus: bool) -> Style {
        if has_focus {
            Style::new().reversed()
        } else {
            self.strong()
        }
    }

    pub(crate) fn series(self, nth: usize) -> Style {
        self.tint(SERIES[nth % SERIES.len()], Modifier::empty())
    }

    /// A filled box, in a colour that stays with its name.
    pub(crate) fn block(self, name: &str) -> Style {
        self.series(name.bytes().map(usize::from).sum()).reversed()
    }

    pub(crate) fn header_bytes(self) -> Style {
        self.tint(Color::Magenta, Modifier::BOLD)
    }

    /// Added to bytes that differ from the last packet of their kind.
    pub(crate) fn changed_bytes(self) -> Style {
        Style::new().not_dim().bold().underlined()
    }

    /// Neighbouring fields differ.
    pub(crate) fn field_bytes(self, nth: usize) -> Style {
        match nth % 2 {
            0 => self.tint(Color::Cyan, Modifier::UNDERLINED),
            _ => self.tint(Color::Green, Modifier::empty()),
        }
    }

    /// Panes draw in Unicode; this is the one place that knows what to do without it.
    pub(crate) fn finish(self, buffer: &mut Buffer) {
        if !self.ascii && !self.blocks {
            return;
        }
        for cell in buffer
            .content
            .iter_mut()
            .filter(|cell| !cell.symbol().is_ascii())
        {
            let glyph = cell.symbol().chars().next().unwrap_or('?');
            if self.ascii {
                cell.set_char(ascii_for(glyph));
            } else if let Some(block) = by_halves(glyph, ['█', '▀', '▄']) {
                cell.set_char(block);
            }
        }
    }
}

/// What stands for a Braille glyph with dots in both halves, the upper or the lower.
fn by_halves(glyph: char, [both, upper, lower]: [char; 3]) -> Option<char> {
    let dots = u8::try_from(u32::from(glyph).checked_sub('⠀'.into())?).ok()?;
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
