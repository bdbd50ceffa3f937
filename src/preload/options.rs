//! Arm NN's profiling options, whose place inside `IRuntime::CreationOptions` differs by release.

use core::mem::MaybeUninit;
use core::ptr;

/// A libstdc++ `std::string`. A short one keeps its text in `inline`, and points there.
#[repr(C)]
pub struct CppString {
    pub text: *const u8,
    pub len: usize,
    pub inline: MaybeUninit<[usize; 2]>,
}

/// `ExternalProfilingOptions`, which has been the same in every release since 20.08.
#[repr(C)]
pub struct Options {
    pub is_enabled: u8,
    pub has_timeline: u8,
    outgoing_file: CppString,
    incoming_file: CppString,
    is_file_only: u8,
    period: u32,
    format: CppString,
    /// A `std::vector`: its start, its end and the end of its room.
    local_handlers: [usize; 3],
}

/// A shallow copy of the options, which is good while the original lives and is only read.
#[repr(C)]
pub struct OptionsCopy {
    pub options: Options,
    /// Zeros, in case a later release has more fields.
    more: [usize; 8],
}

impl Options {
    /// Where the options start up to 21.05, from 21.11 on, and in 21.08. In this order, a wrong guess
    /// reads no uninitialised byte, so the application stays clean under valgrind.
    const OFFSETS: [usize; 3] = [56, 160, 112];

    /// Finds the options inside `IRuntime::CreationOptions`.
    ///
    /// # Safety
    /// `creation_options` must point to a live one, of release 20.08 or later.
    pub unsafe fn find(creation_options: *mut u8) -> Option<*mut Self> {
        let mut guesses = Self::OFFSETS
            .into_iter()
            .map(|offset| creation_options.wrapping_add(offset).cast());
        // SAFETY: the guesses end at the right one, unless the file format is one that Arm NN refuses.
        guesses.find(|guess| unsafe { Self::are_at(*guess) })
    }

    /// Checks the layout, by looking for the default file format in a string that points at its own text.
    ///
    /// # Safety
    /// The memory must be readable, up to the end of `format`.
    pub unsafe fn are_at(options: *const Self) -> bool {
        const FORMAT: &[u8; 7] = b"binary\0";
        // SAFETY: the caller vouches for the memory. Volatile reads keep their order, so nothing
        // else is read unless the pointer fits.
        unsafe {
            let inline = (&raw const (*options).format.inline).cast::<[u8; 7]>();
            (&raw const (*options).format.text).read_volatile() == inline.cast()
                && (&raw const (*options).format.len).read_volatile() == FORMAT.len() - 1
                && inline.read_volatile() == *FORMAT
        }
    }

    /// Whether Arm NN would send the profile to no socket. Without a file or a handler, it ignores `m_FileOnly`.
    pub fn is_file_only(&self) -> bool {
        let [first_handler, end_of_handlers, _] = self.local_handlers;
        let has_file = self.outgoing_file.len > 0 || self.incoming_file.len > 0;
        self.is_file_only != 0 && (has_file || first_handler != end_of_handlers)
    }

    pub fn copy(&self) -> OptionsCopy {
        OptionsCopy {
            // SAFETY: the type has no destructor, so nothing is freed twice.
            options: unsafe { ptr::read(self) },
            more: [0; 8],
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Where the file format lies in the options, as Arm NN's headers lay them out.
    const FORMAT_AT: usize = 80;

    fn creation_options(offset: usize) -> Vec<usize> {
        let mut words = vec![0; 50];
        let at = (offset + FORMAT_AT) / 8;
        words[at] = (&raw const words[at + 2]).addr();
        words[at + 1] = 6;
        words[at + 2] = usize::from_ne_bytes(*b"binary\0\0");
        words
    }

    fn offset_found(words: &mut [usize]) -> Option<usize> {
        // SAFETY: there is room for the largest offset.
        let found = unsafe { Options::find(words.as_mut_ptr().cast()) };
        found.map(|options| options.addr() - words.as_ptr().addr())
    }

    #[test]
    fn the_options_of_each_release_are_found() {
        for offset in [56, 112, 160] {
            assert_eq!(offset_found(&mut creation_options(offset)), Some(offset));
        }
    }

    #[test]
    fn any_other_layout_is_not_recognised() {
        for word in 0..3 {
            let mut options = creation_options(56);
            options[(56 + FORMAT_AT) / 8 + word] ^= 2;
            assert_eq!(offset_found(&mut options), None, "{word}");
        }
        assert_eq!(offset_found(&mut creation_options(168)), None);
    }
}
