//! A function, whose code it is, and its place in a call stack.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use crate::symbols::{PLT_SUFFIX, Source};

/// A function's index in one `Functions`. It means nothing in another: compare those by module and name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FunctionId(pub(super) u32);

/// A source line's index in one `Functions`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct LineId(pub(super) u32);

/// A function, or one address that has no symbol. All text is safe to print.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Function {
    /// Demangled and whole, or else as in `libc.so.6+0x8f3a0`.
    pub name: Arc<str>,
    /// Without parameters and template arguments.
    pub short_name: Arc<str>,
    /// Its file's name, or `[kernel]`.
    pub module: Arc<str>,
    /// Whether a symbol was found.
    pub is_named: bool,
    /// Where its module's names come from.
    pub source: Source,
    /// Some stack has it inlined into another function.
    pub(crate) is_inlined: bool,
    pub(crate) origin: Origin,
}

impl Function {
    /// Whether it is the same function as one of another `Functions`.
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        self.name == other.name && self.module == other.module
    }

    /// Its name in a table.
    pub(crate) fn label(&self) -> String {
        let note = if self.is_inlined { " (inlined)" } else { "" };
        format!("{}{note}", self.short_name)
    }
}

/// Whose code a function is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Origin {
    /// The program, and the shared libraries that were built with it.
    Application,
    Library,
    Kernel,
}

impl Origin {
    pub(crate) const ALL: [Self; 3] = [Self::Application, Self::Library, Self::Kernel];

    /// A shared object is taken for someone else's if it is installed in a `lib` folder, or is Arm's or ours.
    pub(super) fn of_file(path: &Path) -> Self {
        const KNOWN: [&str; 3] = ["libarmnn", "libarm_compute", "libgatorscope"];
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let mut folders = path.parent().into_iter().flatten();
        let is_installed =
            folders.any(|folder| matches!(folder.as_bytes(), b"lib" | b"lib32" | b"lib64"));
        let is_known = KNOWN.iter().any(|prefix| name.starts_with(prefix));
        match name.contains(".so") && (is_installed || is_known) {
            true => Self::Library,
            false => Self::Application,
        }
    }

    /// Templates and inline functions of libraries are compiled into the application's file, and so are the C runtime's
    /// entry and the stubs that lead to libraries.
    pub(super) fn is_library_code(short_name: &str, source_file: Option<&str>) -> bool {
        const NAMESPACES: [&str; 5] = ["std::", "__gnu_cxx::", "core::", "alloc::", "armnn::"];
        const FOLDERS: [&str; 4] = ["/usr/include/", "/include/c++/", "/lib/gcc/", "/rustc/"];
        short_name == "_start"
            || short_name.ends_with(PLT_SUFFIX)
            || NAMESPACES.iter().any(|name| short_name.starts_with(name))
            || source_file.is_some_and(|file| FOLDERS.iter().any(|folder| file.contains(folder)))
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Application => "application",
            Self::Library => "library",
            Self::Kernel => "kernel",
        }
    }
}

/// One function of a call stack, with the line that it was at, if debug information says.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Frame {
    pub(crate) function: FunctionId,
    pub(super) line: Option<LineId>,
}

/// A line of source code.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct SourceLine {
    /// As the compiler recorded it.
    pub(crate) path: Arc<str>,
    pub(crate) number: u32,
}

impl SourceLine {
    pub(crate) fn file_name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }
}

/// As in `main.cpp:60`.
impl std::fmt::Display for SourceLine {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}", self.file_name(), self.number)
    }
}

/// What the ids in [`Frame`]s stand for.
#[derive(Debug, Default)]
pub(crate) struct Names {
    pub(crate) functions: Vec<Function>,
    pub(super) lines: Vec<SourceLine>,
}

impl FunctionId {
    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stub_is_not_the_applications_code() {
        assert!(Origin::is_library_code("memcpy@plt", None));
        assert!(!Origin::is_library_code("resize", None));
    }

    #[test]
    fn installed_libraries_are_told_from_the_applications_own() {
        for (path, origin) in [
            ("/usr/lib/x86_64-linux-gnu/libc.so.6", Origin::Library),
            ("/opt/armnn/libarmnn.so.33", Origin::Library),
            ("/home/me/build/libfilters.so", Origin::Application),
            ("/usr/lib/camera/daemon", Origin::Application),
        ] {
            assert_eq!(Origin::of_file(Path::new(path)), origin, "{path}");
        }
    }
}
