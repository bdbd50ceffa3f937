//! Our own sampler, as a source of its process's target: counters, threads, call stacks and how the program ended.

use std::collections::{BTreeMap, VecDeque};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::series_table::SeriesTable;
use super::{Action, Controller, Facts, Host};
use crate::model::text::clean;
use crate::model::{
    Abilities, CPU_TIME, Channel, Class, Command, ConnId, Counter, CounterId, CounterInfo,
    Direction, Fact, FindingKind, Identity, Invocation, KernelClock, Listing, Phase, ProgramExit,
    Refusal, Sampling, Selection, SeriesId, TimeBase, units,
};
use crate::wire::process::{
    Dialect, LOST_SWITCHES, Note, Offer, PlaceReader, SAMPLE_PERIOD_NS, Type, read_activities,
    read_type, read_values,
};
use crate::wire::{ByteOrder, Dissector, Packet, Reader, Result, Run};

/// The most words of a command line that are kept. The sampler sends no more.
const MAX_WORDS: usize = 16 << 10;

#[derive(Default)]
pub(crate) struct Process {
    conn: Option<ConnId>,
    series_table: SeriesTable,
    series: BTreeMap<i64, SeriesId>,
    dialect: Arc<Dialect>,
    places: PlaceReader,
    /// Whether the sampler started with no counter or, since then, was last told to stop. Absent until it has started.
    is_stopped: Option<bool>,
    /// How many records the kernel has lost, by what they were of.
    lost: BTreeMap<String, u64>,
    unsent: VecDeque<Note>,
}

fn clean_text(text: &str) -> String {
    clean(text.as_bytes())
}

impl Process {
    fn read(&mut self, packet: Packet<'_>, facts: &mut Facts<'_>) -> Result<()> {
        let r = &mut Reader::quiet(packet.bytes, ByteOrder::Little);
        let kind = read_type(r)?;
        match kind {
            Type::Note => self.take_note(Note::read(r)?, packet.direction, facts),
            Type::Values => read_values(r, |time, id, value| {
                if let Some(series) = self.series.get(&id) {
                    facts.sample(*series, time, value);
                }
            })?,
            Type::Threads | Type::Activity => read_activities(r, |task, time, activity| {
                facts.tell(Fact::Activity(task, time, activity));
            })?,
            Type::Places => self.places.read(r, |address, place| {
                facts.tell(Fact::Place(address, &place));
            })?,
        }
        if matches!(kind, Type::Threads | Type::Places) {
            facts.tell(Fact::Pin);
        }
        Ok(())
    }

    fn take_note(&mut self, note: Note, direction: Direction, facts: &mut Facts<'_>) {
        match note {
            Note::Invocation(invocation) => introduce(invocation, facts),
            Note::Counters(offers) => self.list(offers, facts),
            Note::Select {
                period_us,
                counters,
            } => {
                let picks = counters.into_iter().map(|id| CounterId(id.into()).into());
                let selection = Selection::new(Duration::from_micros(period_us), picks);
                let is_first = self.is_stopped.is_none();
                self.is_stopped.get_or_insert(!selection.is_sampling());
                if direction == Direction::Out {
                    facts.tell(Fact::Asked(&selection));
                } else if !is_first || selection.is_sampling() {
                    self.series_table.restart_all(facts);
                    facts.tell(Fact::Granted(&selection));
                }
            }
            Note::Trace { .. } => return,
            Note::Tracing { since_ns, tracing } => {
                facts.tell(Fact::Tracing(since_ns, tracing));
                if tracing.stacks {
                    facts.tell(Fact::SamplesStacks(&Sampling {
                        event: CPU_TIME.into(),
                        period_ns: Some(SAMPLE_PERIOD_NS),
                        is_ours: true,
                    }));
                }
            }
            Note::Usage(usage) => return facts.tell(Fact::Used(&usage)),
            Note::Exit(exit) => facts.tell(Fact::Exited(&ProgramExit {
                signal: exit.signal.as_deref().map(clean_text),
                ..exit
            })),
            Note::Refused(why) => {
                // Each of perf's refusals lists all that is missing so far, so they are one finding.
                let cause = if why.starts_with("perf ") {
                    "perf"
                } else {
                    &why
                };
                let message = format_args!("{}", clean_text(&why));
                facts.report_total(facts.packet, FindingKind::PerfRefused, cause, message);
            }
            Note::Limit(what) => facts.report(
                FindingKind::Limit,
                &what,
                format_args!("{}", clean_text(&what)),
            ),
            Note::Lost { at_ns, records, of } => {
                if of == LOST_SWITCHES {
                    facts.tell(Fact::LostRecords(at_ns));
                }
                return self.count_lost(records, clean_text(&of), facts);
            }
        }
        facts.tell(Fact::Pin);
    }

    fn count_lost(&mut self, records: u64, mut of: String, facts: &mut Facts<'_>) {
        /// The sampler has four kinds of record.
        const MOST_KINDS: usize = 8;
        if self.lost.len() >= MOST_KINDS && !self.lost.contains_key(&of) {
            of = "other kinds".into();
        }
        let total = self.lost.entry(of.clone()).or_default();
        *total = total.saturating_add(records);
        let lost = units::count(*total, "record");
        let message = format_args!(
            "the kernel lost at least {lost} of {of} before we could read them, so those figures are too low"
        );
        facts.report_total(facts.packet, FindingKind::LostRecords, &of, message);
    }

    fn list(&mut self, offers: Vec<Offer>, facts: &mut Facts<'_>) {
        for offer in offers {
            let id = i64::from(offer.id);
            if self.series.contains_key(&id) {
                continue;
            }
            let info = CounterInfo {
                description: clean_text(&offer.description),
                units: Some(clean_text(&offer.units)),
                class: if offer.is_level {
                    Class::Absolute
                } else {
                    Class::Delta
                },
                multiplier: offer.multiplier,
                ..CounterInfo::named("Process", clean_text(&offer.name))
            };
            Arc::make_mut(&mut self.dialect)
                .counters
                .insert(id, &info.name);
            let series = self
                .series_table
                .add(Counter::new(CounterId(id), info), facts);
            self.series.extend(series.map(|series| (id, series)));
        }
        facts.tell(Fact::Listed(Listing::Complete));
    }

    fn request(&self, selection: &Selection) -> std::result::Result<Note, Refusal> {
        let own_id = |id: CounterId| match self.series.contains_key(&id.0) {
            true => Ok(id.0 as u8),
            false => Err(Refusal::NoSuchCounter(id)),
        };
        Ok(Note::Select {
            period_us: selection.period.as_micros().try_into().unwrap_or(u64::MAX),
            counters: selection
                .ids()
                .map(own_id)
                .collect::<std::result::Result<_, _>>()?,
        })
    }
}

fn introduce(raw: Invocation, facts: &mut Facts<'_>) {
    let invocation = Invocation {
        command: raw
            .command
            .iter()
            .take(MAX_WORDS)
            .map(|word| clean_text(word))
            .collect(),
        date: clean_text(&raw.date),
        host_name: clean_text(&raw.host_name),
        system: clean_text(&raw.system),
        processor: clean_text(&raw.processor),
        ..raw
    };
    let program = invocation
        .command
        .first()
        .and_then(|path| Path::new(path).file_name());
    let properties = [
        ("command", invocation.command.join(" ")),
        ("started", invocation.date.clone()),
        ("system", invocation.system.clone()),
    ];
    facts.tell(Fact::Clock(TimeBase::of(KernelClock::Monotonic)));
    facts.tell(Fact::Identified(&Identity {
        process: program.unwrap_or_default().display().to_string(),
        pid: Some(invocation.pid),
        properties: properties.map(|(name, value)| (name.into(), value)).into(),
    }));
    facts.tell(Fact::Phase(Phase::Active));
    facts.tell(Fact::Invoked(&invocation));
}

impl Host for Process {
    fn opened(&mut self, conn: ConnId, _: Channel, _: &mut Facts<'_>) {
        self.conn = Some(conn);
    }

    fn observe(&mut self, run: &Run<'_>, facts: &mut Facts<'_>) {
        for (number, packet) in run.packets() {
            facts.packet = Some(number);
            if let Err(error) = self.read(packet, facts) {
                facts.malformed(packet, error);
            }
        }
    }

    fn closed(&mut self, _: ConnId, _: &mut Facts<'_>) {
        self.conn = None;
    }

    fn interrupted(&mut self, facts: &mut Facts<'_>) {
        self.series_table.restart_all(facts);
    }

    fn dissector(&self) -> Arc<dyn Dissector> {
        self.dialect.clone()
    }

    fn weight(&self) -> usize {
        self.series_table.weight() + self.places.weight()
    }

    fn controller(&mut self) -> Option<&mut dyn Controller> {
        Some(self)
    }
}

impl Controller for Process {
    fn abilities(&self) -> Abilities {
        Abilities {
            select: true,
            stacks: true,
            ..Abilities::default()
        }
    }

    fn command(&mut self, command: &Command) -> std::result::Result<(), Refusal> {
        let request = match *command {
            // So a selection of Arm NN's counters alone has one answer, which is Arm NN's.
            Command::Select(ref selection)
                if !selection.is_sampling() && self.is_stopped == Some(true) =>
            {
                return Ok(());
            }
            Command::Select(ref selection) => {
                let request = self.request(selection)?;
                self.is_stopped = Some(!selection.is_sampling());
                request
            }
            Command::Timeline(is_on) => Note::Trace {
                switches: Some(is_on),
                stacks: None,
            },
            Command::Stacks(is_on) => Note::Trace {
                switches: None,
                stacks: Some(is_on),
            },
            _ => return Err(Refusal::NO_RUNTIME),
        };
        self.unsent.push_back(request);
        Ok(())
    }

    fn preview(&self, selection: &Selection) -> std::result::Result<Vec<u8>, Refusal> {
        // Nothing goes on a wire, so there are no bytes to show.
        self.request(selection).map(|_| Vec::new())
    }

    fn poll(&mut self, _: &mut Facts<'_>) -> Option<Action> {
        Some(Action::Send(self.conn?, self.unsent.pop_front()?.encode()))
    }

    fn leave(&mut self) {}
}
