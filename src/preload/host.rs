//! Where the host listens, and telling the console what the library did.

use crate::contract::{ARMNN_NAME, SOCKET_VARIABLE, TIMELINE_VARIABLE, VERDICT_SUFFIX, Verdict};
use crate::sys::{self, Address};

fn name() -> &'static [u8] {
    sys::variable(SOCKET_VARIABLE).unwrap_or(ARMNN_NAME.as_bytes())
}

pub fn address() -> Address {
    Address::new(&[name()])
}

/// Where the console takes datagrams.
pub fn verdict_address() -> Address {
    Address::new(&[name(), VERDICT_SUFFIX.as_bytes()])
}

pub fn wants_timeline() -> bool {
    sys::variable(TIMELINE_VARIABLE).is_some()
}

pub fn tell(verdict: Verdict) {
    let [a, b, c, d] = sys::getpid().to_ne_bytes();
    verdict_address().post(&[verdict as u8, a, b, c, d]);
}
