//! The packets that we send to Arm NN, and the commands that we refuse because they could abort the application.

use std::time::Duration;

use super::Armnn;
use crate::host::{Action, Controller, Facts, Progress};
use crate::model::{
    Abilities, Command, CounterId, Fact, Phase, RawPacket, Refusal, Selection, TakenOver,
};
use crate::wire::armnn::counters::capture_len;
use crate::wire::armnn::encode::Encoder;
use crate::wire::armnn::{Header, Layout, MAX_WRITE};

/// Arm NN's buffer size, for a target whose metadata could not be read.
const USUAL_MAX_DATA: usize = 4096;

/// A packet that waits for its turn.
pub(crate) struct Outgoing {
    bytes: Vec<u8>,
    /// A warning to log just before the packet is sent.
    warning: Option<String>,
    /// Whether to send it without waiting for the answer to the previous packet.
    is_urgent: bool,
}

impl Armnn {
    fn encode(&self, command: &Command) -> Result<Vec<u8>, Refusal> {
        let mut encoder = Encoder::new(self.order);
        match command {
            // In one write, the activation reaches the target before it loads its first network.
            Command::Ack if self.handshake.timeline && !self.acked => {
                encoder.bare(Layout::Ack).bare(Layout::ActivateTimeline)
            }
            Command::Ack => encoder.bare(Layout::Ack),
            Command::List => encoder.bare(self.spoken(Layout::RequestDirectory)?),
            Command::Stacks(_) => return Err(Refusal::NO_SAMPLER),
            Command::Timeline(true) => encoder.bare(self.spoken(Layout::ActivateTimeline)?),
            Command::Timeline(false) => encoder.bare(self.spoken(Layout::DeactivateTimeline)?),
            Command::Select(selection) if *selection == Selection::default() => {
                encoder.bare(self.spoken(Layout::PeriodicSelection)?)
            }
            Command::Select(selection) => {
                self.spoken(Layout::PeriodicSelection)?;
                self.counters.series_table.check_sets(selection)?;
                encoder.periodic_selection(micros(selection.period)?, &self.uids(selection.ids())?)
            }
            Command::SelectForJob { object, counters } => {
                self.spoken(Layout::JobSelection)?;
                encoder.job_selection(*object, &self.uids(counters.iter().copied())?)
            }
            Command::Send(RawPacket {
                family: Some(family),
                id,
                body,
            }) => encoder.raw(
                Header {
                    family: *family,
                    id: *id,
                },
                body,
            ),
            Command::Send(_) => {
                return Err(Refusal::Unsendable(
                    "an Arm NN packet is named FAMILY/ID, as in 0/3",
                ));
            }
        };
        match encoder.take() {
            bytes if bytes.len() <= MAX_WRITE => Ok(bytes),
            _ => Err(Refusal::Unsendable(
                "a packet over 32 KiB might be split, which can abort the application",
            )),
        }
    }

    /// What we send in place of the acknowledgement when we take a connection over.
    ///
    /// Arm NN describes its networks only when its timeline goes from off to on, so the timeline is first switched off.
    /// Without the library, that description can use up Arm NN's buffers and fail an inference, so the user must ask.
    fn encode_takeover(
        &self,
        taken_over: TakenOver,
        facts: &mut Facts<'_>,
    ) -> Result<Vec<u8>, Refusal> {
        let mut bytes = self.encode(&Command::Timeline(false))?;
        if self.handshake.timeline || taken_over.has_timeline && taken_over.has_library {
            bytes.extend(self.encode(&Command::Timeline(true))?);
        } else if taken_over.has_timeline {
            facts.tell(Fact::Warning(
                "this application's timeline is now off. Switching it on makes Arm NN describe its networks again, \
                 which can fail an inference of a large network that runs without the preloaded library",
            ));
        }
        Ok(bytes)
    }

    /// The layout, unless the target's table asks for a version of it that we cannot write.
    fn spoken(&self, layout: Layout) -> Result<Layout, Refusal> {
        match self.dialect.version(layout) {
            Some(version) if version.major() != 1 => Err(Refusal::Version {
                packet: layout.name(),
                version: version.to_string(),
            }),
            _ => Ok(layout),
        }
    }

    /// Converts counter ids to uids. Refuses so many that a capture would overflow the target's buffer, which aborts
    /// Arm NN.
    fn uids(&self, ids: impl Iterator<Item = CounterId>) -> Result<Vec<u16>, Refusal> {
        let uid = |id: CounterId| u16::try_from(id.0).map_err(|_| Refusal::NoSuchCounter(id));
        let uids = ids.map(uid).collect::<Result<Vec<_>, _>>()?;
        let bytes = capture_len(uids.len());
        let limit = self.max_data_length.unwrap_or(USUAL_MAX_DATA);
        if bytes > limit {
            return Err(Refusal::TooMany {
                picked: uids.len(),
                bytes,
                limit,
            });
        }
        Ok(uids)
    }
}

fn micros(period: Duration) -> Result<u32, Refusal> {
    let fits = u32::try_from(period.as_micros())
        .ok()
        .filter(|micros| *micros > 0 || period.is_zero());
    let shortest = Duration::from_micros(1);
    let longest = Duration::from_micros(u32::MAX.into());
    fits.ok_or(Refusal::Period { shortest, longest })
}

impl Controller for Armnn {
    fn abilities(&self) -> Abilities {
        Abilities {
            select: true,
            select_by_id: true,
            timeline: true,
            stacks: false,
            sleeps_out_period: true,
        }
    }

    fn command(&mut self, command: &Command) -> Result<(), Refusal> {
        if self.phase == Phase::Connected {
            return Err(Refusal::NotReady);
        }
        let warning = match command {
            Command::Select(selection) if selection.is_sampling() => {
                self.abilities().cost_of(selection.period)
            }
            _ => None,
        };
        self.outbox.push_back(Outgoing {
            bytes: self.encode(command)?,
            warning,
            is_urgent: false,
        });
        Ok(())
    }

    fn preview(&self, selection: &Selection) -> Result<Vec<u8>, Refusal> {
        self.encode(&Command::Select(selection.clone()))
    }

    fn poll(&mut self, facts: &mut Facts<'_>) -> Option<Action> {
        // `will_ack` is cleared here and not when the packet is observed: with an odd version table we might
        // not recognise our own acknowledgement, and would send it for ever.
        if self.phase != Phase::Connected && std::mem::take(&mut self.will_ack) {
            let answer = match self.taken_over {
                Some(taken_over) => self.encode_takeover(taken_over, facts),
                None => self.encode(&Command::Ack),
            };
            return Some(Action::Send(self.conn, answer.ok()?));
        }
        // Arm NN answers nothing before the acknowledgement, so until then there is no answer to wait for.
        let must_wait = self.acked && self.exchange.is_waiting();
        let outgoing = self
            .outbox
            .pop_front_if(|outgoing| outgoing.is_urgent || !must_wait)?;
        if let Some(warning) = &outgoing.warning {
            facts.tell(Fact::Warning(warning));
        }
        Some(Action::Send(self.conn, outgoing.bytes))
    }

    fn leave(&mut self) {
        // The keeper acknowledges an application that is still waiting.
        self.will_ack = false;
        self.outbox.clear();
        let timeline = (self.timeline_asked == Some(true)).then_some(Command::Timeline(false));
        for command in timeline
            .into_iter()
            .chain(self.exchange.is_sampling().then(Command::stop))
        {
            if let Ok(bytes) = self.encode(&command) {
                self.outbox.push_back(Outgoing {
                    bytes,
                    warning: None,
                    is_urgent: true,
                });
            }
        }
    }

    fn progress(&self) -> Progress {
        if self.outbox.is_empty() {
            Progress::Steady
        } else {
            Progress::Busy
        }
    }
}
