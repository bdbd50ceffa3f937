//! A live engine without sockets, on a clock that the test moves.

use std::cell::Cell;
use std::time::Duration;

use gatorscope::emulator::armnn::Emulator;
use gatorscope::engine::{Engine, Live, Record, Shared};
use gatorscope::host::Action;
use gatorscope::model::{
    Arrival, Channel, Closer, Command, ConnId, Connection, Credentials, Direction, Refusal,
    TargetId, Timestamp,
};
use gatorscope::store::Target;
use gatorscope::wire::Framing;

thread_local! {
    /// Each test has a thread of its own.
    static NOW: Cell<Arrival> = const { Cell::new(Arrival(1_000_000_000)) };
}

pub struct Rig {
    pub engine: Shared,
    next_conn: u32,
}

impl Rig {
    pub fn new(live: Live) -> Self {
        Self {
            engine: Engine::new(super::HISTORY, Some(live)).into_shared(),
            next_conn: 0,
        }
    }

    pub fn now() -> Arrival {
        NOW.get()
    }

    pub fn pass(&self, millis: u64) {
        NOW.set(Self::now().plus(Duration::from_millis(millis)));
        self.engine.lock().wake(Self::now());
    }

    pub fn open(&mut self, channel: Channel) -> ConnId {
        let (conn, credentials) = (
            ConnId(self.next_conn),
            Some(Credentials {
                pid: 4242,
                uid: 1000,
                gid: 1000,
            }),
        );
        self.next_conn += 1;
        let connection = Connection {
            credentials,
            ..Connection::new(channel, "@test")
        };
        self.engine.lock().apply(&Record::Open {
            conn,
            at: Self::now(),
            connection: &connection,
        });
        conn
    }

    /// An Arm NN target connects and sends these bytes.
    pub fn connect(&mut self, bytes: &[u8]) -> ConnId {
        let conn = self.open(Channel::Armnn);
        self.feed(conn, bytes);
        conn
    }

    pub fn feed(&self, conn: ConnId, bytes: &[u8]) {
        self.engine
            .lock()
            .apply(&Record::data(conn, Self::now(), Direction::In, bytes));
    }

    pub fn hang_up(&self, conn: ConnId) {
        self.engine.lock().apply(&Record::Close {
            conn,
            at: Self::now(),
            by: Closer::Peer,
        });
    }

    /// For the newest target.
    pub fn command(&self, command: &Command) -> Result<(), Refusal> {
        let id: TargetId = self.target().id;
        self.engine.lock().command(id, command, Self::now())
    }

    pub fn actions(&self) -> Vec<Action> {
        std::iter::from_fn(|| self.engine.lock().next_action()).collect()
    }

    /// Each write since the last look.
    pub fn writes(&self) -> Vec<Vec<u8>> {
        self.actions()
            .into_iter()
            .filter_map(|action| {
                if let Action::Send(_, bytes) = action {
                    Some(bytes)
                } else {
                    None
                }
            })
            .collect()
    }

    /// The newest.
    pub fn target(&self) -> Target {
        self.engine
            .lock()
            .each_target()
            .next_back()
            .unwrap()
            .clone()
    }

    pub fn findings(&self) -> Vec<&'static str> {
        self.target()
            .findings
            .iter()
            .map(|finding| finding.kind.name())
            .collect()
    }

    /// Lets an emulated target and the host talk for a while. `read` gives a counter's value at a time.
    pub fn converse(
        &self,
        conn: ConnId,
        emulator: &mut Emulator,
        millis: u64,
        read: impl Fn(u16, u64) -> u32,
    ) {
        for _ in 0..millis {
            for write in self.writes() {
                for packet in Framing::ArmnnLittle.packets(&write) {
                    emulator.receive(packet).unwrap();
                }
            }
            emulator.poll(Timestamp(Self::now().0 as i64), |uid| {
                read(uid, Self::now().0 / 1_000_000)
            });
            self.feed(conn, &emulator.take());
            self.pass(1);
        }
    }
}
