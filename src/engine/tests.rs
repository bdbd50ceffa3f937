//! A selection for a target in which two sources take commands.

use std::sync::Arc;
use std::time::Duration;

use super::{Engine, Live, Record};
use crate::host::{Action, Controller, Facts, Host, bare_dissector};
use crate::model::{
    Abilities, Arrival, Channel, Closer, Command, ConnId, Connection, CounterId, Direction, Fact,
    LocalProcess, Refusal, Selection, TargetId,
};
use crate::store::Retention;
use crate::wire::{Dissector, Framing, Run};

const TARGET: TargetId = TargetId(1);
const AT: Arrival = Arrival(1);
const ARMNN: ConnId = ConnId(0);
const PROCESS: ConnId = ConnId(1);

/// Sends a selection as a byte for each id, refuses id 99, and takes any packet from its peer as the grant.
#[derive(Default)]
struct Peer {
    conn: ConnId,
    asked: Selection,
    is_unsent: bool,
}

impl Host for Peer {
    fn observe(&mut self, run: &Run<'_>, facts: &mut Facts<'_>) {
        if run.direction == Direction::In {
            facts.tell(Fact::Granted(&self.asked));
        }
    }

    fn closed(&mut self, _: ConnId, _: &mut Facts<'_>) {}

    fn dissector(&self) -> Arc<dyn Dissector> {
        bare_dissector(Framing::Raw)
    }

    fn weight(&self) -> usize {
        0
    }

    fn controller(&mut self) -> Option<&mut dyn Controller> {
        Some(self)
    }
}

impl Controller for Peer {
    fn abilities(&self) -> Abilities {
        Abilities::default()
    }

    fn command(&mut self, command: &Command) -> Result<(), Refusal> {
        if let Command::Select(selection) = command {
            self.preview(selection)?;
            (self.asked, self.is_unsent) = (selection.clone(), true);
        }
        Ok(())
    }

    fn preview(&self, selection: &Selection) -> Result<Vec<u8>, Refusal> {
        let byte = |id: CounterId| match u8::try_from(id.0) {
            Ok(99) | Err(_) => Err(Refusal::NoSuchCounter(id)),
            Ok(byte) => Ok(byte),
        };
        selection.ids().map(byte).collect()
    }

    fn poll(&mut self, facts: &mut Facts<'_>) -> Option<Action> {
        std::mem::take(&mut self.is_unsent).then(|| {
            facts.tell(Fact::Asked(&self.asked));
            Action::Send(self.conn, self.preview(&self.asked).unwrap())
        })
    }

    fn leave(&mut self) {}
}

/// One process, whose sampler starts before its Arm NN. A [`Peer`] stands in for each host.
fn two_sources() -> Engine {
    let mut engine = Engine::new(Retention::Totals, Some(Live::default()));
    let process = Some(LocalProcess {
        pid: 7,
        own_pid: 7,
        started: 1,
    });
    for (conn, channel) in [(PROCESS, Channel::Process), (ARMNN, Channel::Armnn)] {
        let connection = &Connection {
            process,
            ..Connection::new(channel, "test")
        };
        engine.apply(&Record::Open {
            conn,
            at: AT,
            connection,
        });
        let sources = &mut engine.targets.peer_mut(TARGET).unwrap().sources;
        sources.last_mut().unwrap().host = Box::new(Peer {
            conn,
            ..Peer::default()
        });
    }
    engine.actions.clear();
    engine
}

fn selection(ids: &[i64]) -> Selection {
    let picks = ids.iter().map(|id| CounterId(*id).into());
    Selection::new(Duration::from_millis(10), picks)
}

fn select(engine: &mut Engine, ids: &[i64]) -> Result<Vec<Action>, Refusal> {
    engine.command(TARGET, &Command::Select(selection(ids)), AT)?;
    Ok(engine.actions.drain(..).collect())
}

#[test]
fn each_source_gets_its_own_ids_and_the_answers_are_merged() {
    let mut engine = two_sources();
    let ids = [3, 4, 200_004];
    assert_eq!(engine.preview(TARGET, &selection(&ids)), Ok(vec![3, 4]));
    let sent = [
        Action::Send(PROCESS, vec![4]),
        Action::Send(ARMNN, vec![3, 4]),
    ];
    assert_eq!(select(&mut engine, &ids).unwrap(), sent);

    let mut answer = |conn, packet: &[u8]| {
        engine.apply(&Record::data(conn, AT, Direction::In, packet));
        engine.target(TARGET).unwrap().clone()
    };
    let target = answer(PROCESS, &[1, 0, 0, 0, 0]);
    assert_eq!((target.granted, target.answered), (None, false));
    let target = answer(ARMNN, &[0xff; 64]);
    assert_eq!(target.asked, Some(selection(&ids)));
    assert_eq!(target.granted, Some(selection(&ids)));
    assert!(target.answered);
}

#[test]
fn a_source_without_picks_is_stopped_and_one_refusal_stops_all_sending() {
    let mut engine = two_sources();
    assert!(select(&mut engine, &[3, 200_099]).is_err());
    engine.drive(TARGET);
    assert_eq!(engine.next_action(), None);

    let sent = [Action::Send(PROCESS, vec![4]), Action::Send(ARMNN, vec![])];
    assert_eq!(select(&mut engine, &[200_004]).unwrap(), sent);
}

#[test]
fn a_source_that_is_left_alone_still_takes_its_share() {
    let mut engine = two_sources();
    engine.apply(&Record::Close {
        conn: ARMNN,
        at: AT,
        by: Closer::Peer,
    });
    let sent = [Action::Send(PROCESS, vec![4])];
    assert_eq!(select(&mut engine, &[3, 200_004]).unwrap(), sent);
}

#[test]
fn a_source_that_closes_without_answering_does_not_hold_back_the_others_answer() {
    for closes_first in [true, false] {
        let mut engine = two_sources();
        select(&mut engine, &[3, 200_004]).unwrap();
        let close = Record::Close {
            conn: ARMNN,
            at: AT,
            by: Closer::Peer,
        };
        let mut records = [
            Record::data(PROCESS, AT, Direction::In, &[1, 0, 0, 0, 0]),
            close,
        ];
        records.rotate_left(closes_first.into());
        for record in &records {
            engine.apply(record);
        }
        let target = engine.target(TARGET).unwrap();
        assert_eq!(target.granted, Some(selection(&[200_004])));
        assert!(target.answered);
    }
}
