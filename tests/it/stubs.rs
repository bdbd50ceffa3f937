//! The stubs through which a file calls other files' functions have the names that binutils gives them.

use std::process::Command;

use gatorscope::model::MappedFile;
use gatorscope::symbols::{Evidence, Symbols};
use regex::Regex;

use crate::support::*;

/// Its stubs are of every sort: `free` has its address taken too, and `chosen` is an indirect function of its own.
const SOURCE: &str = r#"
    void *memcpy(void *, const void *, unsigned long), free(void *), remote(int) __asm__("_ZN2ns6remoteEi");
    static void one(void) {}
    static void *choose(void) { return one; }
    __attribute__((visibility("hidden"), ifunc("choose"))) void chosen(void);
    void *run(char *to, long size) { memcpy(to, to + 99, size); remote(1); chosen(); free(to); return free; }
"#;

fn check(prefix: &str, options: &[&str]) {
    let scratch = Scratch::new();
    let (source, path) = (scratch.write("a.c", SOURCE), scratch.path("a.so"));
    let build = ["-shared", "-fPIC", "-O1", &source, "-o", &path];
    output(
        Command::new(format!("{prefix}gcc"))
            .args(build)
            .args(options),
    );
    let listing = output(Command::new(format!("{prefix}objdump")).args(["-dCF", &path]));

    let file = MappedFile {
        path: std::path::Path::new(&path).into(),
        build_id: None,
    };
    let module = Symbols::default().module(&file, &Evidence::default());
    let label = Regex::new(r"(?m)^[0-9a-f]+ <(.*@plt)> \(File Offset: 0x([0-9a-f]+)\):").unwrap();
    let mut names = Vec::new();
    for (_, [theirs, offset]) in label.captures_iter(&listing).map(|found| found.extract()) {
        let offset = u64::from_str_radix(offset, 16).unwrap();
        for offset in [offset, offset + 7] {
            let ours = module.frames(offset, &(0..0)).remove(0).function;
            match theirs.starts_with("*ABS*") {
                true => assert!(ours.starts_with("cho"), "{ours} with {options:?}"),
                false => assert_eq!(&*ours, theirs, "{options:?}"),
            }
        }
        names.push(theirs);
    }
    for expected in ["memcpy@plt", "free@plt", "ns::remote(int)@plt"] {
        assert!(names.contains(&expected), "{names:?}");
    }
}

#[test]
fn a_stub_is_named_after_its_function() {
    check("", &[]);
    check("", &["-Wl,-z,now"]);
    if cfg!(target_arch = "x86_64") {
        check("", &["-fcf-protection", "-Wl,-z,ibtplt"]);
    }
}

#[test]
#[ignore = "needs the cross compiler for AArch64"]
fn so_is_one_for_aarch64() {
    check("aarch64-linux-gnu-", &[]);
    check(
        "aarch64-linux-gnu-",
        &[
            "-mbranch-protection=standard",
            "-Wl,-z,force-bti,-z,pac-plt",
        ],
    );
}
