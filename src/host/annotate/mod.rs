//! A program that uses Arm's annotate library: a connection per thread, shown as one target.

mod early_values;
mod marks;
mod streams;

use std::sync::Arc;

pub(super) use streams::{Context, Streams};

use super::keys::Keys;
use super::series_table::SeriesTable;
use super::{Facts, Host};
use crate::model::{ConnId, Fact, Identity, KernelClock, Listing, Phase, TimeBase};
use crate::wire::annotate::{Dialect, Greeting};
use crate::wire::{Dissector, Framing, Run};

#[derive(Default)]
pub(crate) struct Annotate {
    streams: Streams,
    series_table: SeriesTable,
    global_keys: Keys,
    dialect: Arc<Dialect>,
    threads: usize,
}

impl Annotate {
    fn greeted(&mut self, greeting: Greeting, facts: &mut Facts<'_>) {
        self.threads += 1;
        let keys = if greeting.global_keys {
            "global"
        } else {
            "private"
        };
        let properties = [
            ("version", greeting.version.to_string()),
            ("keys", keys.into()),
            ("threads", self.threads.to_string()),
        ];
        facts.tell(Fact::Identified(&Identity {
            process: "annotated program".into(),
            pid: Some(greeting.pid),
            properties: properties.map(|(name, value)| (name.into(), value)).into(),
        }));
        facts.tell(Fact::Phase(Phase::Active));
        if self.threads == 1 {
            facts.tell(Fact::Clock(TimeBase::of(KernelClock::Raw)));
            facts.tell(Fact::Listed(Listing::Complete));
        }
    }
}

impl Host for Annotate {
    fn observe(&mut self, run: &Run<'_>, facts: &mut Facts<'_>) {
        let source = run.conn.0.into();
        let context = Context {
            series_table: &mut self.series_table,
            global_keys: &mut self.global_keys,
            shift_ns: 0,
            facts,
        };
        let defined = self
            .streams
            .read(source, run.framing, run.bytes, Some(run.first), context);
        for (key, name) in defined {
            Arc::make_mut(&mut self.dialect).counters.insert(key, &name);
        }
        if run.framing == Framing::AnnotateGreeting
            && let Some(greeting) = self.streams.greeting(source)
        {
            self.greeted(greeting, facts);
        }
    }

    fn closed(&mut self, conn: ConnId, facts: &mut Facts<'_>) {
        self.streams
            .close(conn.0.into(), &mut self.series_table, facts);
    }

    fn interrupted(&mut self, facts: &mut Facts<'_>) {
        self.streams.interrupt(facts);
        self.series_table.restart_all(facts);
    }

    fn dissector(&self) -> Arc<dyn Dissector> {
        self.dialect.clone()
    }

    fn weight(&self) -> usize {
        self.series_table.weight() + self.streams.weight()
    }
}
