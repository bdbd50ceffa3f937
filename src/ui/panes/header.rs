//! The top line: the screens, and whatever about the capture must not go unnoticed.

use std::sync::atomic::Ordering;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;

use crate::model::units;
use crate::ui::App;
use crate::ui::keymap::Screen;

const NAME: &str = " gatorscope ";

/// Returns where each tab is.
pub(crate) fn draw(app: &App, area: Rect, buffer: &mut Buffer) -> Vec<(Screen, Rect)> {
    let theme = app.theme;
    let mut right = Line::from_iter(
        badges(app)
            .into_iter()
            .flat_map(|badge| [badge, " ".into()]),
    );
    let tab = |screen: Screen, is_short: bool| match (screen == app.screen, screen as usize + 1) {
        (true, number) => Span::styled(
            format!(" {number} {} ", screen.name()),
            theme.accent().bold().reversed(),
        ),
        (false, number) if is_short => Span::raw(format!(" {number} ")),
        (false, number) => Span::raw(format!(" {number} {} ", screen.name())),
    };
    // What goes first when room is short: the source, our name, and then the other tabs' names.
    let mut room = usize::from(area.width).checked_sub(
        right.width()
            + Screen::ALL
                .map(|screen| tab(screen, false).width())
                .iter()
                .sum::<usize>(),
    );
    let is_short = room.is_none();
    let mut fits = |width: usize| {
        room.and_then(|left| left.checked_sub(width))
            .inspect(|left| room = Some(*left))
            .is_some()
    };
    let mut left = Line::from_iter(fits(NAME.len()).then(|| Span::styled(NAME, theme.strong())));
    let source = Span::styled(format!(" {} ", app.source.label), theme.dim());
    if fits(source.width()) {
        right.spans.insert(0, source);
    }
    let places = Screen::ALL.map(|screen| {
        let (x, tab) = (left.width() as u16, tab(screen, is_short));
        let place = Rect::new(area.x + x, area.y, tab.width() as u16, 1);
        left.push_span(tab);
        (screen, place)
    });
    right.right_aligned().render(area, buffer);
    left.render(area, buffer);
    places.into()
}

fn badges(app: &App) -> Vec<Span<'static>> {
    let (theme, scene) = (app.theme, &app.data.scene);
    let loading = app
        .source
        .loading
        .as_ref()
        .map(|(read, size)| (read.load(Ordering::Relaxed), *size))
        .filter(|(read, _)| *read != u64::MAX);
    let recording = app
        .source
        .recording
        .as_ref()
        .map(|has_failed| has_failed.load(Ordering::Relaxed));
    let badges = [
        app.data
            .frozen
            .map(|since| (format!(" frozen, {since} new "), theme.pending().reversed())),
        loading.map(|(read, size)| match size {
            0 => (format!("loading {}", units::bytes(read)), theme.pending()),
            size => (
                format!("loading {}%", read.min(size) * 100 / size),
                theme.pending(),
            ),
        }),
        (app.writing > 0).then(|| ("writing…".into(), theme.pending())),
        (scene.extent.first.0 > 1).then(|| {
            (
                format!(
                    "{} evicted",
                    units::amount((scene.extent.first.0 - 1) as f64)
                ),
                theme.pending(),
            )
        }),
        (scene.findings > 0).then(|| {
            (
                format!(" {} ", units::count(scene.findings, "finding")),
                theme.bad().reversed(),
            )
        }),
        recording.map(|has_failed| {
            if has_failed {
                (" rec failed ".into(), theme.bad().reversed())
            } else {
                ("● rec".into(), theme.bad())
            }
        }),
    ];
    badges
        .into_iter()
        .flatten()
        .map(|(text, style)| Span::styled(text, style))
        .collect()
}
