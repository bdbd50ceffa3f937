//! Layer names that Arm NN can send. It fails the load over one that is not ASCII or fills a packet.

/// The longest label that is sent, in bytes. The console would cut off any more.
pub const MAX_LABEL: usize = 1024;

/// Space for a label, and for the NUL that a C++ string has after it. It starts as zeros.
pub type Room = [u8; MAX_LABEL + 1];

/// Spells `text` into `room`, with `\u{e9}` for `é`. Absent if it can go as it is.
pub fn respell<'a>(text: &[u8], room: &'a mut Room) -> Option<&'a [u8]> {
    if text.is_ascii() && text.len() <= MAX_LABEL {
        return None;
    }

    let mut len = 0;
    let mut push = |c: char| {
        if let Some(place) = room[..MAX_LABEL].get_mut(len) {
            *place = c as u8;
            len += 1;
        }
    };
    for chunk in text.utf8_chunks() {
        let invalid = chunk.invalid().first().map(|_| char::REPLACEMENT_CHARACTER);
        for c in chunk.valid().chars().chain(invalid) {
            if c.is_ascii() {
                push(c);
                continue;
            }
            for c in c.escape_unicode() {
                push(c);
            }
        }
    }
    room.get(..len)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_arm_nn_would_refuse_is_respelled() {
        let room = &mut [0; MAX_LABEL + 1];
        assert_eq!(respell(b"Conv2D:0:2", room), None);
        assert_eq!(
            respell("réseau".as_bytes(), room),
            Some(&br"r\u{e9}seau"[..])
        );
        assert_eq!(respell(b"a\xffb", room), Some(&br"a\u{fffd}b"[..]));
        assert_eq!(respell(&[b'x'; 5000], room), Some(&[b'x'; MAX_LABEL][..]));
        assert_eq!(room[MAX_LABEL], 0);
    }
}
