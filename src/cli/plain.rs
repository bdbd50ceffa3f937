//! Plain mode's standard output, from opening its queue to the last line.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use super::args::ViewArgs;
use super::{remark, unless_pipe_closed};
use crate::capture::QueueWriter;
use crate::engine::Engine;
use crate::export::{Detail, Echo, Plain, Style};
use crate::service::Handle;

/// The bytes that may wait for a slow reader, about a million lines. More are dropped and counted.
const QUEUE: usize = 56 << 20;
/// After a signal, how long we wait for the reader to take the queued lines, and again for the summary.
const PATIENCE: Duration = Duration::from_millis(250);

impl ViewArgs {
    pub(crate) fn is_plain(&self) -> bool {
        self.plain || self.echo() != Echo::Nothing || self.json || !io::stdout().is_terminal()
    }

    fn echo(&self) -> Echo {
        match (self.echo_all, self.echo) {
            (true, _) => Echo::All,
            (false, true) => Echo::Wire,
            (false, false) => Echo::Nothing,
        }
    }

    /// `-e` and `-f` come from GatordMock, and print as much detail as it does.
    pub(crate) fn detail(&self, has_script: bool) -> Detail {
        Detail {
            is_full: self.full || has_script || self.echo() != Echo::Nothing,
            top: self.top.map(|top| top as usize),
        }
    }

    pub(crate) fn style(&self) -> Style {
        if self.json { Style::Json } else { Style::Text }
    }
}

/// The standard output without its line buffer.
pub(crate) fn stdout() -> io::Result<File> {
    io::stdout().as_fd().try_clone_to_owned().map(Into::into)
}

pub(crate) struct Lines {
    queue_writer: QueueWriter,
    dropped: Arc<AtomicU64>,
}

impl Lines {
    pub(crate) fn attach(
        args: &ViewArgs,
        detail: Detail,
        engine: &mut Engine,
        service: Option<Handle>,
    ) -> io::Result<Self> {
        let dropped = Arc::<AtomicU64>::default();
        let (queue, queue_writer) = QueueWriter::open(stdout()?, QUEUE, move |_| {
            if let Some(service) = &service {
                service.hang_up();
            }
        });
        // A file can wait for a slow reader; a live target cannot.
        let queue = if engine.is_live() {
            queue
        } else {
            queue.patient()
        };
        engine.add_tap(Plain::new(
            queue,
            args.style(),
            args.echo(),
            detail,
            Arc::clone(&dropped),
        ));
        Ok(Self {
            queue_writer,
            dropped,
        })
    }

    pub(crate) fn close(self, was_signalled: bool) -> io::Result<()> {
        let mut dropped = self.dropped.load(Ordering::Relaxed);
        let written = self
            .queue_writer
            .close(was_signalled.then_some(PATIENCE))
            .unwrap_or_else(|| {
                let (backlog, summary) = self.queue_writer.discard();
                dropped += backlog
                    .iter()
                    .map(|bytes| memchr::memchr_iter(b'\n', bytes).count() as u64)
                    .sum::<u64>();
                self.queue_writer.close(Some(PATIENCE)).unwrap_or_else(|| {
                    remark("the standard output is not being read, so the summary comes here");
                    io::stderr().write_all(&summary)
                })
            });
        if dropped > 0 && written.is_ok() {
            remark(format_args!(
                "{dropped} lines were dropped because the output was too slow; the totals are exact"
            ));
        }
        unless_pipe_closed(written)
    }
}
