//! Finding the definition that one of our symbols hides.
//!
//! No library is kept open, because that would stop the application from unloading a plug-in. So the
//! addresses that we remember can go stale, and [`refresh`] renews them as each runtime is created.

use core::ffi::{CStr, c_char, c_int, c_void};
use core::ptr::{self, NonNull};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicUsize};

const RTLD_NEXT: *mut c_void = ptr::without_provenance_mut(usize::MAX);
const RTLD_LAZY: c_int = 1;
const RTLD_NOLOAD: c_int = 4;
const PATH_MAX: usize = 4096;

/// The start of `struct dl_phdr_info`, which describes a loaded library.
#[repr(C)]
struct Loaded {
    base: usize,
    name: *const c_char,
    headers: *const c_void,
    header_count: u16,
    /// How many libraries the process has ever loaded, and unloaded.
    loads: u64,
    unloads: u64,
}

type Visitor = extern "C" fn(&Loaded, usize, &mut Request) -> c_int;

#[link(name = "dl")]
unsafe extern "C" {
    fn dlopen(name: *const c_char, flags: c_int) -> *mut c_void;
    fn dlclose(handle: *mut c_void) -> c_int;
    fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void;
    safe fn dlerror() -> *const c_char;
    /// Fills in a `Dl_info`, whose second word is the base of the library that holds `address`.
    safe fn dladdr(address: usize, info: &mut [usize; 4]) -> c_int;
    safe fn dl_iterate_phdr(visit: Visitor, request: &mut Request) -> c_int;
}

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

    /// The address from the last lookup. This does not call the loader.
    pub fn known(&self) -> Option<NonNull<c_void>> {
        NonNull::new(self.address.load(Relaxed))
    }

    /// Looks in every loaded library, if the address is not known yet.
    pub fn find(&self) -> Option<NonNull<c_void>> {
        if self.known().is_none() {
            with_library_of(self.name, |handle| self.look_in(handle));
        }
        self.known()
    }

    fn look_in(&self, handle: *mut c_void) {
        self.address.store(address_in(handle, self.name), Relaxed);
    }
}

/// Looks up all `symbols` in the library that defines `anchor`, if any library has come or gone since last time.
///
/// Arm NN's threads cannot be left to do their own lookups. They would need the loader's lock, which the
/// thread that waits for them holds if it is running a plug-in's constructor.
pub fn refresh<'a>(anchor: &CStr, symbols: impl Iterator<Item = &'a Symbol>) {
    static CHANGES_SEEN: AtomicUsize = AtomicUsize::new(0);
    let changes = nth_loaded(0).map_or(0, |program| program.changes);
    if CHANGES_SEEN.load(Acquire) != changes {
        with_library_of(anchor, |handle| {
            for symbol in symbols {
                symbol.look_in(handle);
            }
        });
        CHANGES_SEEN.store(changes, Release);
    }
}

/// Calls `visit` with a handle in which `name` can be found.
fn with_library_of(name: &CStr, visit: impl FnOnce(*mut c_void)) {
    if address_in(RTLD_NEXT, name).is_null() {
        with_local_library_of(name, visit);
    } else {
        visit(RTLD_NEXT);
    }
    // A lookup that failed leaves a message, which the application would take for its own.
    dlerror();
}

/// `RTLD_NEXT` cannot see a library that was opened with `RTLD_LOCAL`, as Python and plug-in hosts do.
fn with_local_library_of(name: &CStr, visit: impl FnOnce(*mut c_void)) {
    // The first entry is the program, which RTLD_NEXT has covered.
    for library in (1..).map_while(nth_loaded) {
        // SAFETY: the name ends in a NUL, and with RTLD_NOLOAD no code is loaded or run.
        let handle = unsafe { dlopen(library.name.as_ptr().cast(), RTLD_LAZY | RTLD_NOLOAD) };
        if handle.is_null() {
            continue;
        }
        if !address_in(handle, name).is_null() {
            visit(handle);
            // SAFETY: the handle was opened above.
            unsafe { dlclose(handle) };
            return;
        }
        // SAFETY: the handle was opened above.
        unsafe { dlclose(handle) };
    }
}

/// Null if there is no such symbol, or it is our own.
fn address_in(handle: *mut c_void, name: &CStr) -> *mut c_void {
    // SAFETY: the handle is RTLD_NEXT or an open one, and the name is a C string.
    let address = unsafe { dlsym(handle, name.as_ptr()) };
    if address.is_null() || is_ours(address.addr()) {
        ptr::null_mut()
    } else {
        address
    }
}

/// What we want to know about one loaded library. It is copied out of the visitor, because opening
/// a library inside the visitor can deadlock.
#[repr(C)]
struct Request {
    skip: usize,
    changes: usize,
    name: [u8; PATH_MAX],
}

fn nth_loaded(nth: usize) -> Option<Request> {
    extern "C" fn copy(library: &Loaded, _: usize, request: &mut Request) -> c_int {
        if request.skip > 0 {
            request.skip -= 1;
            return 0;
        }
        request.changes = library.loads.wrapping_add(library.unloads) as usize;
        // SAFETY: the loader gives each library a name.
        let name = unsafe { CStr::from_ptr(library.name) };
        for (place, byte) in request.name[..PATH_MAX - 1].iter_mut().zip(name.to_bytes()) {
            *place = *byte;
        }
        1
    }

    let mut request = Request {
        skip: nth,
        changes: 0,
        name: [0; PATH_MAX],
    };
    (dl_iterate_phdr(copy, &mut request) != 0).then_some(request)
}

/// Whether `address` lies in this library.
pub fn is_ours(address: usize) -> bool {
    let base = |address| {
        let mut info = [0; 4];
        dladdr(address, &mut info);
        info[1]
    };
    static ANY_OF_OURS: u8 = 0;
    base(address) == base(ptr::from_ref(&ANY_OF_OURS).addr())
}
