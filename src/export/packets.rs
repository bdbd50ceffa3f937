//! The exports that hold the packets themselves: JSON lines and pcapng.

use std::io;

use super::lines::{PacketLines, Style};
use super::sink::Sink;
use crate::capture::pcapng;
use crate::engine::{Record, Tap};
use crate::store::Target;
use crate::wire::{Dissector, Run};

pub(super) struct JsonLines {
    sink: Sink,
    lines: PacketLines,
}

impl JsonLines {
    pub(crate) fn new(sink: Sink) -> Self {
        Self {
            sink,
            lines: PacketLines::new(Style::Json),
        }
    }
}

impl Tap for JsonLines {
    fn record(&mut self, record: &Record<'_>) {
        self.lines.clock.saw(record.at());
    }

    fn packets(&mut self, target: &Target, run: &Run<'_>, dissector: &dyn Dissector) {
        self.lines.start(target.id, run);
        for (number, packet) in run.packets() {
            self.lines
                .write(&mut self.sink.bytes, number, packet, dissector);
            self.sink.write_if_full();
        }
    }

    fn is_done(&self) -> bool {
        self.sink.has_failed()
    }

    fn finish(mut self: Box<Self>) -> io::Result<()> {
        self.sink.finish()
    }
}

pub(super) struct Pcapng {
    writer: pcapng::Writer<Sink>,
    outcome: io::Result<()>,
}

impl Pcapng {
    pub(crate) fn new(sink: Sink) -> io::Result<Self> {
        Ok(Self {
            writer: pcapng::Writer::new(sink)?,
            outcome: Ok(()),
        })
    }
}

impl Tap for Pcapng {
    fn record(&mut self, record: &Record<'_>) {
        if self.outcome.is_ok() {
            let written = self.writer.write(record);
            let sink = self.writer.get_mut();
            self.outcome = if sink.has_failed() {
                sink.finish()
            } else {
                written
            };
        }
    }

    fn is_done(&self) -> bool {
        self.outcome.is_err()
    }

    fn finish(mut self: Box<Self>) -> io::Result<()> {
        self.outcome?;
        self.writer.get_mut().finish()
    }
}
