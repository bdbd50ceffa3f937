//! The console on a screen in memory, with its background jobs run to their end after each key.

use std::sync::Arc;
use std::time::Duration;

use crossterm::event::{Event, KeyModifiers, MouseEvent, MouseEventKind};
use gatorscope::engine::Shared;
use gatorscope::ui::{App, Effect, Source, Theme};
use ratatui::Terminal;
use ratatui::backend::TestBackend;
use ratatui::buffer::Buffer;
use ratatui::style::Modifier;

use super::{Rig, exercise};

pub struct Console {
    pub app: App,
    terminal: Terminal<TestBackend>,
    pub copied: Vec<String>,
}

impl Console {
    pub fn new(engine: &Shared, width: u16, height: u16) -> Self {
        Self::themed(
            engine,
            width,
            height,
            Theme {
                colour: true,
                ascii: false,
                blocks: false,
            },
        )
    }

    pub fn themed(engine: &Shared, width: u16, height: u16, theme: Theme) -> Self {
        let source = Source {
            label: "@test".into(),
            period: Duration::from_millis(100),
            ..Source::default()
        };
        Self::of(
            App::new(Arc::clone(engine), source, theme, Rig::now),
            width,
            height,
        )
    }

    pub fn of(app: App, width: u16, height: u16) -> Self {
        let terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
        let mut console = Self {
            app,
            terminal,
            copied: Vec::new(),
        };
        console.settle(Vec::new());
        console
    }

    fn settle(&mut self, mut effects: Vec<Effect>) {
        loop {
            self.terminal
                .draw(|frame| {
                    self.app.prepare(frame.area());
                    self.app.draw(frame);
                })
                .unwrap();
            effects.extend(self.app.start_background_work());
            if effects.is_empty() {
                return;
            }
            for effect in std::mem::take(&mut effects) {
                match effect {
                    Effect::Start(job) => effects.extend(self.app.finish_job(job.run())),
                    Effect::Copy(text) => self.copied.push(text),
                    _ => {}
                }
            }
        }
    }

    pub fn press(&mut self, keys: &str) -> &mut Self {
        for key in keys.chars() {
            let effects = self.app.handle(&Event::Key(exercise::key_code(key).into()));
            self.settle(effects);
        }
        self
    }

    /// Uses the mouse where `text` starts.
    pub fn point(&mut self, kind: MouseEventKind, text: &str) -> &mut Self {
        let screen = self.text();
        let place = screen
            .lines()
            .enumerate()
            .find_map(|(row, line)| Some((line[..line.find(text)?].chars().count(), row)));
        let (column, row) = place.unwrap_or_else(|| panic!("no {text} in\n{screen}"));
        self.point_at(kind, column, row)
    }

    pub fn point_at(&mut self, kind: MouseEventKind, column: usize, row: usize) -> &mut Self {
        let effects = self.app.handle(&Event::Mouse(MouseEvent {
            kind,
            column: column as u16,
            row: row as u16,
            modifiers: KeyModifiers::NONE,
        }));
        self.settle(effects);
        self
    }

    pub fn buffer(&mut self) -> &Buffer {
        self.settle(Vec::new());
        self.terminal.backend().buffer()
    }

    pub fn text(&mut self) -> String {
        self.lines(|_| true)
            .iter()
            .map(|line| line.trim_end().to_owned() + "\n")
            .collect()
    }

    /// What is drawn in reverse, a line each.
    pub fn highlighted(&mut self) -> Vec<String> {
        self.lines(|modifier| modifier.contains(Modifier::REVERSED))
            .into_iter()
            .filter(|line| !line.is_empty())
            .collect()
    }

    fn lines(&mut self, is_wanted: fn(Modifier) -> bool) -> Vec<String> {
        let buffer = self.buffer();
        let rows = buffer
            .content()
            .chunks(usize::from(buffer.area.width).max(1));
        rows.map(|row| {
            row.iter()
                .filter(|cell| is_wanted(cell.modifier))
                .map(|cell| cell.symbol())
                .collect()
        })
        .collect()
    }

    #[track_caller]
    pub fn shows(&mut self, text: &str) -> &mut Self {
        let screen = self.text();
        assert!(screen.contains(text), "no {text:?} in\n{screen}");
        self
    }

    #[track_caller]
    pub fn lacks(&mut self, text: &str) -> &mut Self {
        let screen = self.text();
        assert!(!screen.contains(text), "{text:?} is in\n{screen}");
        self
    }
}
