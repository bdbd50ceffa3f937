//! Spans as CSV: a row for each.

use std::io;

use super::csv::{inert, quoted_columns};
use super::sink::Sink;
use crate::engine::Tap;
use crate::model::{Fact, PacketNo};
use crate::store::TargetData;

const HEADER: &str = "target,lane,name,thread,start_ns,duration_ns\n";

pub(super) struct SpanRows(Sink);

impl SpanRows {
    pub(super) fn new(mut sink: Sink) -> Self {
        sink.bytes.extend_from_slice(HEADER.as_bytes());
        Self(sink)
    }
}

impl Tap for SpanRows {
    fn fact(&mut self, data: &TargetData, _: Option<PacketNo>, fact: &Fact<'_>) {
        let Fact::Span(span) = fact else { return };
        let out = &mut self.0.bytes;
        out.extend(quoted_columns([
            data.target.id.to_string(),
            inert(&span.lane),
            inert(&span.name),
            span.thread.map_or(String::new(), |id| id.to_string()),
            span.start.to_string(),
        ]));
        out.extend_from_slice(itoa::Buffer::new().format(span.nanos()).as_bytes());
        out.push(b'\n');
        self.0.write_if_full();
    }

    fn is_done(&self) -> bool {
        self.0.has_failed()
    }

    fn finish(mut self: Box<Self>) -> io::Result<()> {
        self.0.finish()
    }
}
