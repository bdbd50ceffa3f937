//! Following one application's stream in the keeper, so that the next console starts at the beginning of a packet.

use std::time::{Duration, Instant};

use crate::engine::Conversation;
use crate::wire::armnn::encode::Encoder;
use crate::wire::armnn::{self, Layout};
use crate::wire::{Framing, Piece, Reader, Splitter};

/// How long an application has to answer our acknowledgement. The answer shows whether its own timeline was on.
const TIME_TO_ANSWER: Duration = Duration::from_millis(500);

/// An application's stream. Only its greeting and its unfinished packet are kept.
pub(super) struct Stream {
    /// Its `unfinished` is empty, because the splitter holds those bytes.
    conversation: Conversation,
    splitter: Splitter,
    acked: Option<Instant>,
}

impl Stream {
    pub(super) fn new(mut conversation: Conversation) -> Self {
        let mut splitter = Splitter::new(Framing::ArmnnStart);
        // The metadata tells the splitter the byte order.
        splitter.feed(&conversation.greeting.metadata, |_| {});
        splitter.feed(&std::mem::take(&mut conversation.unfinished), |_| {});
        Self {
            conversation,
            splitter,
            acked: None,
        }
    }

    /// Takes the stream's next bytes.
    pub(super) fn feed(&mut self, bytes: &[u8]) {
        let (conversation, has_acked) = (&mut self.conversation, self.acked.is_some());
        self.splitter.feed(bytes, |piece| {
            let Piece::Packets {
                framing: framing @ (Framing::ArmnnLittle | Framing::ArmnnBig),
                bytes,
                is_uniform,
                ..
            } = piece
            else {
                return;
            };
            // Packets of one kind need only one look, which keeps a flood cheap.
            let looks = if is_uniform { 1 } else { usize::MAX };
            for packet in framing.packets(bytes).take(looks) {
                let header = armnn::header(&mut Reader::quiet(packet, framing.order()));
                let layout = header.ok().and_then(Layout::of);
                conversation.greeting.note(layout, packet);
                // Arm NN answers the acknowledgement with a timeline directory only if its own timeline is on.
                conversation.has_timeline |= has_acked && layout == Some(Layout::TimelineDirectory);
            }
        });
    }

    /// The packets to send, once, to an application that is waiting for its acknowledgement. Without that, it would
    /// start 3 s late. The timeline is switched off, because nobody would see it.
    pub(super) fn take_ack(&mut self) -> Option<Vec<u8>> {
        let greeting = &self.conversation.greeting;
        if self.acked.is_some() || greeting.metadata.is_empty() || !greeting.directory.is_empty() {
            return None;
        }
        self.acked = Some(Instant::now());
        let mut encoder = Encoder::new(self.splitter.framing().order());
        encoder.bare(Layout::Ack).bare(Layout::DeactivateTimeline);
        Some(encoder.take())
    }

    /// How much longer the application may take to answer our acknowledgement.
    pub(super) fn time_to_answer(&self) -> Duration {
        let acked = self.acked.filter(|_| !self.conversation.has_timeline);
        acked.map_or(Duration::ZERO, |at| {
            TIME_TO_ANSWER.saturating_sub(at.elapsed())
        })
    }

    /// The conversation, without its unfinished packet.
    pub(super) fn outline(&self) -> Conversation {
        self.conversation.clone()
    }

    /// Whether we no longer know where packets begin.
    pub(super) fn is_lost(&self) -> bool {
        self.splitter.framing() == Framing::Raw
    }

    /// What a console needs in order to read on from here.
    pub(super) fn conversation(&self) -> Conversation {
        Conversation {
            unfinished: self.splitter.partial().into(),
            ..self.conversation.clone()
        }
    }

    /// How many bytes it holds.
    pub(super) fn weight(&self) -> usize {
        self.conversation.greeting.weight() + self.splitter.partial().len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CAPTURES: [&[u8]; 2] = [
        include_bytes!("../../../tests/data/armnn/timeline-20.08.target.bin"),
        include_bytes!("../../../tests/data/armnn/synthetic-big-endian-timeline.target.bin"),
    ];

    #[test]
    fn a_stream_that_is_handed_over_after_any_byte_resumes_at_the_start_of_a_packet() {
        for capture in CAPTURES {
            let framing = Framing::ArmnnStart.revealed_by(capture).unwrap();
            let packets = Vec::from_iter(framing.packets(capture).take(6));
            let mut conversation = Conversation::default();
            for (nth, packet) in packets.iter().enumerate() {
                for len in 0..packet.len() {
                    assert_eq!(conversation.unfinished, packet[..len], "packet {nth}");
                    let mut stream = Stream::new(conversation);
                    stream.feed(&packet[len..=len]);
                    conversation = stream.conversation();
                }
            }
            let greeting = &conversation.greeting;
            assert_eq!([&greeting.metadata, &greeting.directory], packets[..2]);
        }
    }
}
