//! The top line: the screens' tabs, and badges for whatever about the capture must not go unnoticed.

use std::sync::atomic::Ordering;

use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;
use unicode_width::UnicodeWidthStr;

use super::action::Action;
use super::app::App;
use super::screen::Screen;
use super::theme::{ACCENT, BAD, DIM, PENDING, STRONG};
use super::widgets::canvas::Canvas;
use crate::model::units;
use crate::query::program::Outcome;

const NAME: &str = " gatorscope ";
/// The longest title that a comparison of two runs is likely to have.
const RUNS_TITLE: &str = " run 998 → run 999";

pub(super) struct Header {
    left: Line<'static>,
    right: Line<'static>,
    /// Where each tab is, for the mouse.
    pub(super) tabs: Vec<(Screen, Rect)>,
}

pub(super) fn draw(app: &App, canvas: &mut Canvas<'_>) {
    let Header { left, right, .. } = compose(app, canvas.area);
    right.right_aligned().render(canvas.area, canvas.buffer);
    left.render(canvas.area, canvas.buffer);
}

pub(super) fn compose(app: &App, area: Rect) -> Header {
    let screens = Screen::ALL
        .into_iter()
        .filter(|screen| app.has_screen(*screen));
    let mut left = Line::default();
    let mut right = Line::default();
    for badge in badges(app) {
        right.extend([badge, " ".into()]);
    }

    // When room is short, drop the source's label first, then our name, and then the other tabs' names.
    let widths = screens
        .clone()
        .map(|screen| tab(app, screen, false).width());
    let tabs_width: usize = widths.sum();
    // Beside a capture's tabs, the Compare screen needs room to say which runs it compares.
    let title_width = match app.screen() {
        Screen::Compare if app.has_capture => RUNS_TITLE.width(),
        _ => 0,
    };
    let spare = usize::from(area.width).checked_sub(right.width() + tabs_width + title_width);
    let mut room = spare.unwrap_or(0);
    if NAME.len() <= room {
        room -= NAME.len();
        left.push_span(Span::styled(NAME, STRONG));
    }
    let source = Span::styled(format!(" {} ", app.source.label), DIM);
    if source.width() <= room {
        right.spans.insert(0, source);
    }

    let mut tabs = Vec::new();
    for screen in screens {
        let tab = tab(app, screen, spare.is_none());
        let x = area.x + left.width() as u16;
        tabs.push((screen, Rect::new(x, area.y, tab.width() as u16, 1)));
        left.push_span(tab);
    }
    if let (Screen::Compare, Some(changes)) = (app.screen(), &app.panes.comparison) {
        let room = usize::from(area.width).saturating_sub(left.width() + right.width());
        left.push_span(changes.title(room));
    }
    Header { left, right, tabs }
}

fn tab(app: &App, screen: Screen, is_short: bool) -> Span<'static> {
    let key = app.cx.keys.key_for(Action::Screen(screen));
    let text = match key {
        Some(key) if is_short && screen != app.screen() => format!(" {key} "),
        Some(key) => format!(" {key} {} ", screen.name()),
        None => format!(" {} ", screen.name()),
    };
    if screen == app.screen() {
        Span::styled(text, ACCENT.bold().reversed())
    } else {
        Span::raw(text)
    }
}

fn badges(app: &App) -> Vec<Span<'static>> {
    let snapshot = &app.cx.data.snapshot;
    let mut badges = Vec::new();
    let mut add = |text: &str, style| badges.push(Span::styled(text.to_owned(), style));

    if let Some(run) = app.run_label() {
        add(&run, ACCENT.bold());
    }
    let outcome = snapshot.target.as_ref().and_then(Outcome::of);
    if let Some(word) = outcome.and_then(|outcome| outcome.badge()) {
        add(&format!(" {word} "), BAD.reversed());
    }
    if let Some(since) = app.cx.data.frozen {
        add(&format!(" frozen, {since} new "), PENDING.reversed());
    }
    if let Some(progress) = loading(app) {
        add(&format!("loading {progress}"), PENDING);
    }
    if !app.cx.data.part.is_whole() {
        add(&app.cx.data.part.to_string(), PENDING);
    }
    if app.writing > 0 {
        add("writing…", PENDING);
    }
    if snapshot.extent.first.0 > 1 {
        let evicted = units::amount((snapshot.extent.first.0 - 1) as f64);
        add(&format!("{evicted} evicted"), PENDING);
    }
    if snapshot.findings > 0 {
        let findings = units::count(snapshot.findings, "finding");
        add(&format!(" {findings} "), BAD.reversed());
    }
    if let Some(has_failed) = &app.source.recording {
        if has_failed.load(Ordering::Relaxed) {
            add(" rec failed ", BAD.reversed());
        } else {
            add("● rec", BAD);
        }
    }
    badges
}

/// How much of the file has been read; `None` once it has loaded.
fn loading(app: &App) -> Option<String> {
    let (read, size) = app.source.loading.as_ref()?;
    match (read.load(Ordering::Relaxed), *size) {
        (u64::MAX, _) => None,
        (read, 0) => Some(units::bytes(read)),
        (read, size) => Some(format!("{}%", read.min(size) * 100 / size)),
    }
}
