//! Arm NN's profiling socket, without lost packets, SIGPIPE, or an abort when the host goes.

use core::ffi::c_int;
use core::sync::atomic::{AtomicBool, AtomicI32, Ordering::Relaxed};

use crate::contract::DROPPED_LABEL;
use crate::sys::{self, Fd, POLLIN, POLLOUT, POLLRDHUP, PollFd, SendError};

/// How long a host may read nothing before packets are dropped. Arm NN waits as long for its ack.
pub const PATIENCE_MS: u32 = 3000;
/// The wait is in slices, so that signals can neither prolong it nor end it at once.
const SLICE_MS: u32 = 10;

/// The host has run out of time, and gets no more until it has emptied the socket.
static IS_STALLED: AtomicBool = AtomicBool::new(false);
/// Raised while a runtime stops, to wake the thread that waits for commands.
static STOPPING: AtomicI32 = AtomicI32::new(-1);

/// Called once in each process that is profiled.
pub fn prepare() {
    STOPPING.store(sys::new_event().0, Relaxed);
}

/// Sends a whole packet. False if it was dropped.
pub fn send_packet(fd: Fd, packet: &[u8]) -> bool {
    if IS_STALLED.load(Relaxed) {
        if !has_room(fd, 0) {
            return false;
        }
        IS_STALLED.store(false, Relaxed);
    }

    let (mut rest, mut waited_ms) = (packet, 0);
    while !rest.is_empty() {
        match sys::send(fd, rest) {
            Ok(len) => rest = rest.get(len..).unwrap_or_default(),
            Err(SendError::Closed) => return false,
            Err(SendError::Full) if waited_ms < PATIENCE_MS => {
                has_room(fd, SLICE_MS as c_int);
                waited_ms += SLICE_MS;
            }
            // The kernel takes a packet of Arm NN's size whole or not at all, so this is between two.
            Err(SendError::Full) => {
                IS_STALLED.store(true, Relaxed);
                sys::send_past_limit(fd, &DROPPED_PACKET);
                return false;
            }
        }
    }
    true
}

fn has_room(fd: Fd, millis: c_int) -> bool {
    let mut wait = [PollFd {
        fd,
        events: POLLOUT,
        returned: 0,
    }];
    sys::poll(&mut wait, millis);
    wait[0].returned != 0
}

/// Whether a command has come. Arm NN 20.08 aborts on hearing of a closed socket or of a signal,
/// so it hears only that time ran out.
pub fn await_command(fd: Fd, millis: c_int) -> bool {
    let stopping = PollFd {
        fd: Fd(STOPPING.load(Relaxed)),
        events: POLLIN,
        returned: 0,
    };
    let mut waits = [
        PollFd {
            fd,
            events: POLLIN | POLLRDHUP,
            returned: 0,
        },
        stopping,
    ];
    sys::poll(&mut waits, millis);
    if waits[0].returned & !POLLIN != 0 {
        sys::poll(&mut [stopping], millis);
    }
    waits[0].returned == POLLIN
}

/// Runs `stop`, which would otherwise wait up to a second for [`await_command`].
pub fn while_stopping(stop: impl FnOnce()) {
    let event = Fd(STOPPING.load(Relaxed));
    sys::raise_event(event);
    stop();
    sys::clear_event(event);
}

const LABEL_AT: usize = 24;
const DROPPED_LEN: usize = LABEL_AT + (DROPPED_LABEL.len() + 1).next_multiple_of(4);

/// Timeline messages (1/1) that declare one label, whose guid is all ones. Any host accepts that.
const DROPPED_PACKET: [u8; DROPPED_LEN] = {
    let words = [
        0x0401_0000,
        DROPPED_LEN as u32 - 8,
        0,
        u32::MAX,
        u32::MAX,
        DROPPED_LABEL.len() as u32 + 1,
    ];
    let (mut packet, mut at) = ([0; DROPPED_LEN], 0);
    while at < LABEL_AT + DROPPED_LABEL.len() {
        packet[at] = if at < LABEL_AT {
            words[at / 4].to_le_bytes()[at % 4]
        } else {
            DROPPED_LABEL[at - LABEL_AT]
        };
        at += 1;
    }
    packet
};
