//! Finding the definition that one of our symbols hides.

use core::ffi::{CStr, c_char, c_int, c_void};
use core::ptr::{self, NonNull};
use core::sync::atomic::{AtomicPtr, Ordering};

const RTLD_NEXT: *mut c_void = ptr::without_provenance_mut(usize::MAX);
const RTLD_LAZY: c_int = 1;
const RTLD_NOLOAD: c_int = 4;
const PATH_MAX: usize = 4096;

/// The start of `struct dl_phdr_info`.
#[repr(C)]
struct Object {
    base: usize,
    name: *const c_char,
}

type Visitor = extern "C" fn(&Object, usize, &mut NameRequest) -> c_int;

#[link(name = "dl")]
unsafe extern "C" {
    fn dlopen(name: *const c_char, flags: c_int) -> *mut c_void;
    fn dlclose(handle: *mut c_void) -> c_int;
    fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void;
    /// Fills in a `Dl_info`, whose second word is the base of the object that holds `address`.
    safe fn dladdr(address: usize, info: &mut [usize; 4]) -> c_int;
    safe fn dl_iterate_phdr(visit: Visitor, request: &mut NameRequest) -> c_int;
}

/// The library that holds Arm NN, if `RTLD_NEXT` cannot see it, as under Python. It is never closed,
/// so the addresses found in it stay good.
static LIBRARY: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());

/// A symbol of another library, and its address once that is known.
pub struct Symbol {
    name: &'static CStr,
    address: AtomicPtr<c_void>,
}

impl Symbol {
    /// `name` must end in a NUL.
    pub const fn new(name: &'static str) -> Self {
        let Ok(name) = CStr::from_bytes_with_nul(name.as_bytes()) else {
            panic!()
        };
        Self {
            name,
            address: AtomicPtr::new(ptr::null_mut()),
        }
    }

    /// Looks only where Arm NN has been found before.
    pub fn nearby(&self) -> Option<NonNull<c_void>> {
        if let Some(address) = NonNull::new(self.address.load(Ordering::Relaxed)) {
            return Some(address);
        }
        let library = NonNull::new(LIBRARY.load(Ordering::Relaxed));
        let address = self
            .within(RTLD_NEXT)
            .or_else(|| self.within(library?.as_ptr()))?;
        self.address.store(address.as_ptr(), Ordering::Relaxed);
        Some(address)
    }

    /// Looks in every library that is loaded.
    pub fn anywhere(&self) -> Option<NonNull<c_void>> {
        self.nearby().or_else(|| {
            LIBRARY.store(self.library()?, Ordering::Relaxed);
            self.nearby()
        })
    }

    fn within(&self, handle: *mut c_void) -> Option<NonNull<c_void>> {
        // SAFETY: the handle is RTLD_NEXT or an open one, and the name is a C string.
        let address = NonNull::new(unsafe { dlsym(handle, self.name.as_ptr()) })?;
        (!is_ours(address.addr().get())).then_some(address)
    }

    fn library(&self) -> Option<*mut c_void> {
        // The first object is the program, whose scope RTLD_NEXT has covered.
        for nth in 1.. {
            // The name is copied out, because opening a library inside the visitor can deadlock.
            let mut request = NameRequest {
                skip: nth,
                name: [0; PATH_MAX],
            };
            if dl_iterate_phdr(copy_name, &mut request) == 0 {
                break;
            }
            // SAFETY: the name ends in a NUL, and with RTLD_NOLOAD no code is loaded or run.
            let handle = unsafe { dlopen(request.name.as_ptr().cast(), RTLD_LAZY | RTLD_NOLOAD) };
            if handle.is_null() {
                continue;
            }
            if self.within(handle).is_some() {
                return Some(handle);
            }
            // SAFETY: it was opened just above.
            unsafe { dlclose(handle) };
        }
        None
    }
}

#[repr(C)]
struct NameRequest {
    skip: usize,
    name: [u8; PATH_MAX],
}

extern "C" fn copy_name(object: &Object, _: usize, request: &mut NameRequest) -> c_int {
    if request.skip > 0 {
        request.skip -= 1;
        return 0;
    }
    // SAFETY: the loader gives each object a name.
    let name = unsafe { CStr::from_ptr(object.name) };
    for (place, byte) in request
        .name
        .iter_mut()
        .take(PATH_MAX - 1)
        .zip(name.to_bytes())
    {
        *place = *byte;
    }
    1
}

/// Whether `address` lies in this library.
pub fn is_ours(address: usize) -> bool {
    let base = |address| {
        let mut info = [0; 4];
        dladdr(address, &mut info);
        info[1]
    };
    base(address) == base(ptr::from_ref(&LIBRARY).addr())
}
