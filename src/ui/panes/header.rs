//! The top line: the screens, and whatever about the capture must not go unnoticed.

use std::sync::atomic::Ordering;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;

use crate::model::units;
use crate::ui::App;
use crate::ui::table::Screen;

const NAME: &str = " gatorscope ";

struct Header {
    left: Line<'static>,
    right: Line<'static>,
    tabs: Vec<(Screen, Rect)>,
}

/// Where each tab is.
pub(crate) fn tabs(app: &App, area: Rect) -> Vec<(Screen, Rect)> {
    compose(app, area).tabs
}

pub(crate) fn draw(app: &App, area: Rect, buffer: &mut Buffer) {
    let header = compose(app, area);
    header.right.right_aligned().render(area, buffer);
    header.left.render(area, buffer);
}

fn compose(app: &App, area: Rect) -> Header {
    let mut left = Line::default();
    let mut right = Line::default();
    for badge in badges(app) {
        right.extend([badge, " ".into()]);
    }

    // What goes first when room is short: the source, our name, and then the other tabs' names.
    let tabs_width: usize = Screen::ALL
        .iter()
        .map(|screen| tab(app, *screen, false).width())
        .sum();
    let spare = usize::from(area.width).checked_sub(right.width() + tabs_width);
    let mut room = spare.unwrap_or(0);
    if NAME.len() <= room {
        room -= NAME.len();
        left.push_span(Span::styled(NAME, app.theme.strong()));
    }
    let source = Span::styled(format!(" {} ", app.source.label), app.theme.dim());
    if source.width() <= room {
        right.spans.insert(0, source);
    }

    let mut tabs = Vec::new();
    for screen in Screen::ALL {
        let tab = tab(app, screen, spare.is_none());
        let x = area.x + left.width() as u16;
        tabs.push((screen, Rect::new(x, area.y, tab.width() as u16, 1)));
        left.push_span(tab);
    }
    Header { left, right, tabs }
}

fn tab(app: &App, screen: Screen, is_short: bool) -> Span<'static> {
    let number = screen as usize + 1;
    let text = format!(" {number} {} ", screen.name());
    if screen == app.screen {
        Span::styled(text, app.theme.accent().bold().reversed())
    } else if is_short {
        Span::raw(format!(" {number} "))
    } else {
        Span::raw(text)
    }
}

fn badges(app: &App) -> Vec<Span<'static>> {
    let theme = app.theme;
    let snapshot = &app.data.snapshot;
    let mut badges = Vec::new();
    let mut add = |text: &str, style| badges.push(Span::styled(text.to_owned(), style));

    if let Some(since) = app.data.frozen {
        add(
            &format!(" frozen, {since} new "),
            theme.pending().reversed(),
        );
    }
    if let Some(progress) = loading(app) {
        add(&format!("loading {progress}"), theme.pending());
    }
    if !app.data.part.is_whole() {
        add(&app.data.part.to_string(), theme.pending());
    }
    if app.writing > 0 {
        add("writing…", theme.pending());
    }
    if snapshot.extent.first.0 > 1 {
        let evicted = units::amount((snapshot.extent.first.0 - 1) as f64);
        add(&format!("{evicted} evicted"), theme.pending());
    }
    if snapshot.findings > 0 {
        let findings = units::count(snapshot.findings, "finding");
        add(&format!(" {findings} "), theme.bad().reversed());
    }
    if let Some(has_failed) = &app.source.recording {
        if has_failed.load(Ordering::Relaxed) {
            add(" rec failed ", theme.bad().reversed());
        } else {
            add("● rec", theme.bad());
        }
    }
    badges
}

/// How much of the file has been read, until all is in.
fn loading(app: &App) -> Option<String> {
    let (read, size) = app.source.loading.as_ref()?;
    match (read.load(Ordering::Relaxed), *size) {
        (u64::MAX, _) => None,
        (read, 0) => Some(units::bytes(read)),
        (read, size) => Some(format!("{}%", read.min(size) * 100 / size)),
    }
}
