//! Compiles `src/preload` into the shared library that the binary carries.

use std::env;
use std::process::Command;

fn main() {
    let variable = |name| env::var(name).unwrap_or_else(|_| panic!("cargo sets {name}"));
    println!("cargo::rerun-if-changed=src/preload");

    // Under `cargo clippy` the wrapper is clippy, which then checks the library as it is built.
    let wrapper = env::var("RUSTC_WORKSPACE_WRAPPER")
        .ok()
        .filter(|wrapper| !wrapper.is_empty());
    let mut compiler = wrapper.into_iter().chain([variable("RUSTC")]);
    let mut rustc = Command::new(compiler.next().expect("there is a compiler"));
    rustc.args(compiler);
    rustc.args([
        "src/preload/lib.rs",
        "--crate-name=preload",
        "--crate-type=cdylib",
        "--edition=2024",
    ]);
    rustc.args([
        "--target",
        &variable("TARGET"),
        "--out-dir",
        &variable("OUT_DIR"),
    ]);
    // The unwind tables let C++ exceptions pass through.
    rustc.args([
        "-Cpanic=abort",
        "-Cforce-unwind-tables",
        "-Copt-level=2",
        "-Clto",
        "-Cstrip=symbols",
    ]);
    // A symbol that is missing must fail here, not in every program that is started.
    rustc.arg("-Clink-arg=-Wl,-z,defs");
    // musl's targets make no shared library unless they are told that the C library is shared too.
    rustc.arg("-Ctarget-feature=-crt-static");
    if let Ok(linker) = env::var("RUSTC_LINKER") {
        rustc.arg(format!("-Clinker={linker}"));
    }

    let status = rustc.status().expect("the compiler starts");
    assert!(status.success(), "src/preload did not compile");
}
