//! Finding the profiling switches inside `IRuntime::CreationOptions`, whose layout differs by release.

use crate::sys;

/// Where `ExternalProfilingOptions` starts in 20.08 and in 23.08. Releases between lie between.
const FIRST_OFFSET: usize = 56;
const LAST_OFFSET: usize = 160;

/// Offsets within it. `m_FileFormat` is a libstdc++ string: a pointer, a length, and inline text.
const ENABLE: usize = 0;
const TIMELINE: usize = 1;
const FILE_ONLY: usize = 72;
const FORMAT_POINTER: usize = 80;
const FORMAT_LENGTH: usize = 88;
const FORMAT_TEXT: usize = 96;
const FORMAT: &[u8] = b"binary\0";
const LEN: usize = FORMAT_TEXT + FORMAT.len();

/// An `ExternalProfilingOptions` whose layout has been checked.
pub struct ProfilingOptions {
    start: *mut u8,
    pub is_file_only: bool,
}

impl ProfilingOptions {
    /// Looks for the default file format, in a string that points at its own text.
    pub fn find(creation_options: *mut u8) -> Option<Self> {
        (FIRST_OFFSET..=LAST_OFFSET).step_by(8).find_map(|offset| {
            let start = creation_options.wrapping_add(offset);
            let bytes: [u8; LEN] = sys::peek(start)?;
            let word = |at: usize| Some(u64::from_ne_bytes(*bytes.get(at..)?.first_chunk()?));
            let is_known = word(FORMAT_POINTER)? == (start.addr() + FORMAT_TEXT) as u64
                && word(FORMAT_LENGTH)? == FORMAT.len() as u64 - 1
                && bytes.ends_with(FORMAT)
                && [ENABLE, TIMELINE, FILE_ONLY]
                    .iter()
                    .all(|flag| bytes.get(*flag) <= Some(&1));
            is_known.then_some(Self {
                start,
                is_file_only: bytes[FILE_ONLY] == 1,
            })
        })
    }

    /// Never switches anything off.
    ///
    /// # Safety
    /// The options that were given to [`find`](Self::find) must still be alive.
    pub unsafe fn switch_on(&self, timeline: bool) {
        // SAFETY: both are bools of a live object. It holds strings, so it is not in read-only memory.
        unsafe {
            self.start.add(ENABLE).write(1);
            if timeline {
                self.start.add(TIMELINE).write(1);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn options_at(offset: usize) -> Vec<u8> {
        let mut bytes = vec![0; 400];
        let text = bytes.as_ptr().addr() + offset + FORMAT_TEXT;
        let format = [&text.to_ne_bytes()[..], &6_u64.to_ne_bytes(), FORMAT].concat();
        bytes[offset + FORMAT_POINTER..offset + LEN].copy_from_slice(&format);
        bytes
    }

    #[test]
    fn only_the_two_switches_change_in_either_release() {
        for offset in [56, 160] {
            let mut options = options_at(offset);
            let mut expected = options.clone();
            expected[offset..offset + 2].fill(1);
            // SAFETY: `options` is alive.
            unsafe {
                ProfilingOptions::find(options.as_mut_ptr())
                    .unwrap()
                    .switch_on(true)
            };
            assert_eq!(options, expected);
        }
    }

    #[test]
    fn any_other_layout_is_not_recognised() {
        for place in [
            ENABLE,
            TIMELINE,
            FILE_ONLY,
            FORMAT_POINTER,
            FORMAT_LENGTH,
            FORMAT_TEXT,
            LEN - 1,
        ] {
            let mut options = options_at(56);
            options[56 + place] ^= 2;
            assert!(
                ProfilingOptions::find(options.as_mut_ptr()).is_none(),
                "{place}"
            );
        }
        assert!(ProfilingOptions::find(options_at(168).as_mut_ptr()).is_none());
    }
}
