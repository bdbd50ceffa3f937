//! The console's thread. It paints at once after a key, as often as `pace.rs` allows for new data, and never when idle.

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crossterm::clipboard::CopyToClipboard;
use nix::sys::signal::{Signal, raise};
use ratatui::Terminal;
use ratatui::backend::CrosstermBackend;

use super::app::{App, Effect};
use super::jobs::{Done, Loaded, TaskResult};
use super::pace::{FRAME, Pace};
use super::terminal::{self, restore_terminal};
use crate::service::{Handle, Notice};

/// For this long after a key, new data is painted at the full frame rate, since it may be the target's answer.
const ATTENTION: Duration = Duration::from_millis(300);

/// The first frame waits this long, so that it can show a file's first packets rather than an empty screen.
const FIRST_DATA: Duration = Duration::from_millis(4);

enum Event {
    Input(io::Result<crossterm::event::Event>),
    Notice(Notice),
    Done(Done),
    Close,
}

/// How other threads reach the console.
#[derive(Clone)]
pub(crate) struct Remote {
    events: Sender<Event>,
    /// A change has been announced and not yet drawn. Further changes send no event, so a flood cannot fill the queue.
    is_dirty: Arc<AtomicBool>,
    /// Shared rather than sent as an event, because a write may still be waiting for it after the event loop has ended.
    loaded: Arc<OnceLock<Loaded>>,
}

impl Remote {
    pub(crate) fn notify(&self, notice: Notice) {
        if notice != Notice::Changed || !self.is_dirty.swap(true, Ordering::SeqCst) {
            self.send(Event::Notice(notice));
        }
    }

    /// Says that the file has loaded, so saves and exports can go ahead.
    pub(crate) fn loaded(&self, loaded: Loaded) {
        self.loaded.get_or_init(|| loaded);
    }

    pub(crate) fn close(&self) {
        self.send(Event::Close);
    }

    fn send(&self, event: Event) -> bool {
        self.events.send(event).is_ok()
    }
}

pub(crate) struct Console {
    remote: Remote,
    events: Receiver<Event>,
    service: Handle,
    mouse: bool,
    /// Saves and exports, which must not be cut short by our exit.
    writers: Vec<JoinHandle<bool>>,
}

/// However the console ends, even by a panic, restore the terminal and stop the service.
impl Drop for Console {
    fn drop(&mut self) {
        restore_terminal();
        self.service.quit();
    }
}

impl Console {
    pub(crate) fn new(service: Handle, mouse: bool) -> Self {
        let (sender, events) = mpsc::channel();
        Self {
            remote: Remote {
                events: sender,
                is_dirty: Arc::default(),
                loaded: Arc::default(),
            },
            events,
            service,
            mouse,
            writers: Vec::new(),
        }
    }

    pub(crate) fn remote(&self) -> Remote {
        self.remote.clone()
    }

    pub(crate) fn run(mut self, mut app: App) -> io::Result<()> {
        if app.source.loading.is_some() {
            app.loaded = Arc::clone(&self.remote.loaded);
        }

        terminal::take_over(self.mouse)?;
        let pace = Pace::default();
        let output = pace.count(terminal::output()?);
        // ratatui's `Drop` prints an error if the terminal has closed, and panics if that print fails too.
        let mut screen = std::mem::ManuallyDrop::new(Terminal::new(CrosstermBackend::new(output))?);
        let remote = self.remote();
        thread::spawn(move || {
            let mut goes_on = true;
            while goes_on {
                let input = crossterm::event::read();
                goes_on = input.is_ok() & remote.send(Event::Input(input));
            }
        });
        let outcome = self.serve(&mut app, &mut screen, &pace);
        self.service.quit();
        restore_terminal();
        self.finish_writes();
        outcome
    }

    /// Waits for saves and exports, and reports them on the standard error, since the footer has gone.
    fn finish_writes(&mut self) {
        // Ignore a failure to print, since the terminal may have closed.
        let remark = |text: &str| writeln!(io::stderr(), "gatorscope: {text}").unwrap_or_default();
        if self.writers.iter().any(|writer| !writer.is_finished()) {
            remark("still writing; Ctrl-C abandons the file");
        }
        for writer in self.writers.drain(..) {
            _ = writer.join();
        }

        for event in self.events.try_iter() {
            if let Event::Done(done) = event
                && let TaskResult::Wrote(Ok(text) | Err(text)) = done.result
            {
                remark(&text);
            }
        }
    }

    fn serve(
        &mut self,
        app: &mut App,
        screen: &mut Terminal<CrosstermBackend<impl io::Write>>,
        pace: &Pace,
    ) -> io::Result<()> {
        let mut drawn = Instant::now();
        let mut due = Some(drawn + FIRST_DATA);
        let mut pause = FRAME;
        let mut attentive_until = drawn + ATTENTION;
        loop {
            // Handle every waiting event before drawing, so that a held key cannot queue up frames.
            let event = match due.map(|due| due.saturating_duration_since(Instant::now())) {
                Some(wait) => self.events.recv_timeout(wait).ok(),
                None => self.events.recv().ok(),
            };
            let mut draw_by = |time: Instant| due = Some(due.map_or(time, |due| due.min(time)));
            let effects = match event {
                Some(Event::Close) => return Ok(()),
                Some(Event::Notice(Notice::Suspend)) => vec![Effect::Suspend],
                Some(Event::Notice(Notice::Changed)) => {
                    draw_by(drawn + pause);
                    continue;
                }
                Some(Event::Done(done)) => {
                    // A filter on live packets finishes a job after every frame. That must not raise the frame rate.
                    let is_routine = self.remote.is_dirty.load(Ordering::SeqCst);
                    draw_by(drawn + if is_routine { pause } else { FRAME });
                    app.finish_job(done)
                }
                Some(Event::Input(input)) => {
                    draw_by(Instant::now());
                    attentive_until = Instant::now() + ATTENTION;
                    app.handle(&input?)
                }
                None => {
                    self.remote.is_dirty.store(false, Ordering::SeqCst);
                    pause = pace.paint(|| {
                        screen.draw(|frame| {
                            app.prepare(frame.area());
                            app.draw(frame);
                        })?;
                        Ok(())
                    })?;
                    drawn = Instant::now();
                    if drawn < attentive_until {
                        pause = FRAME;
                    }
                    // A table that is waiting for its refresh interval needs another frame, even if nothing happens.
                    let is_behind = app.cx.data.is_behind.get();
                    due = is_behind.then(|| drawn + pause.max(3 * FRAME));
                    app.start_background_work()
                }
            };
            for effect in effects {
                match effect {
                    Effect::Quit => return Ok(()),
                    Effect::WakeService => self.service.look(),
                    Effect::Restart => self.service.restart(),
                    Effect::Copy(text) => crossterm::execute!(
                        screen.backend_mut(),
                        CopyToClipboard::to_clipboard_from(text)
                    )?,
                    Effect::Redraw => screen.resize(screen.size()?.into())?,
                    Effect::Suspend => {
                        restore_terminal();
                        raise(Signal::SIGSTOP)?;
                        terminal::take_over(self.mouse)?;
                        screen.resize(screen.size()?.into())?;
                        due = Some(Instant::now());
                    }
                    Effect::Start(job) => {
                        let remote = self.remote();
                        let is_writer = job.is_writer();
                        let thread = thread::spawn(move || remote.send(Event::Done(job.run())));
                        if is_writer {
                            self.writers.push(thread);
                        }
                    }
                }
            }
        }
    }
}
