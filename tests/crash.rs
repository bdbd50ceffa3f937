//! A test binary of its own, because the service takes over its process's signals.

use std::io::{self, Write};

use gatorscope::engine::{Engine, Live, Record, Tap};
use gatorscope::model::Channel;
use gatorscope::net::Address;
use gatorscope::service::{Ending, Listener, Purpose, Service, ServiceConfig};
use gatorscope::store::Retention;

struct Faulty;

impl Tap for Faulty {
    fn record(&mut self, record: &Record<'_>) {
        assert!(!matches!(record, Record::Data { .. }), "a bug in reading");
    }

    fn finish(self: Box<Self>) -> io::Result<()> {
        Ok(())
    }
}

#[test]
fn a_panic_while_reading_ends_the_service() {
    let address = Address::Padded(format!("gatorscope-crash-{}", std::process::id()));
    let listeners =
        vec![Listener::bind(address.clone(), Purpose::Carries(Channel::Armnn)).unwrap()];
    let mut engine = Engine::new(Retention::Totals, Some(Live::default()));
    engine.add_tap(Faulty);
    let mut client = address.connect().unwrap();
    client
        .write_all(b"anything at all, and enough of it")
        .unwrap();
    let (service, _handle) = Service::new().unwrap();
    let outcome = service
        .run(
            engine.into_shared(),
            ServiceConfig {
                listeners,
                ..ServiceConfig::default()
            },
            |_| {},
        )
        .unwrap();
    assert_eq!(outcome.ending, Ending::Crashed);
}
