//! What is shipped: the packages that `assets/package` builds, and the crate.

use std::process::Command;

use crate::support::*;

fn shell(script: &str, scratch: &Scratch) -> String {
    let mut command = Command::new("bash");
    command.args(["-euo", "pipefail", "-c", script]);
    output(command.current_dir(scratch.path("")))
}

#[test]
#[ignore = "needs Debian's dpkg-deb and binutils"]
fn both_packages_hold_a_program_that_runs_with_its_manual_page_and_completions() {
    let scratch = Scratch::new();
    let printed = output(Command::new(project("assets/package")).args([BINARY, &scratch.path("")]));
    let unpack = "dpkg-deb -x gatorscope_*.deb deb
        mkdir archive && tar -xzf gatorscope-*-linux.tar.gz -C archive --strip-components=1
        dpkg-deb -f gatorscope_*.deb Version Depends";
    let fields = shell(unpack, &scratch);

    let version = format!("Version: {}\n", env!("CARGO_PKG_VERSION"));
    assert!(fields.starts_with(&version), "{fields}");
    let glibc = fields.split(['=', ')']).nth(1).unwrap().trim();
    assert!(glibc.starts_with("2."), "{fields}");
    assert!(printed.contains(&format!("needs glibc {glibc} or later")));

    let capture = &dumps("timeline-23.08")[0];
    for (root, zsh) in [
        ("deb/usr", "vendor-completions"),
        ("archive", "site-functions"),
    ] {
        let report = shell(
            &format!("{root}/bin/gatorscope report '{capture}'"),
            &scratch,
        );
        assert_eq!(report, succeed(&["report", capture]));

        let page = format!("zcat {root}/share/man/man1/gatorscope.1.gz");
        assert_eq!(shell(&page, &scratch), succeed(&["manpage"]));
        for (name, file) in [
            ("bash", "bash-completion/completions/gatorscope"),
            ("fish", "fish/vendor_completions.d/gatorscope.fish"),
            ("zsh", &format!("zsh/{zsh}/_gatorscope")),
        ] {
            let packed = read(scratch.path(&format!("{root}/share/{file}")));
            assert!(
                packed == succeed(&["completions", name]).as_bytes(),
                "{file}"
            );
        }
        let notice = shell(&format!("cat {root}/share/doc/*/copyright"), &scratch);
        assert!(notice.starts_with("MIT License") && notice.contains("\nratatui v"));
    }
}

#[test]
#[ignore = "runs cargo"]
fn the_crate_holds_every_source_file_and_stays_small() {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["package", "--list", "--allow-dirty", "--locked"]);
    let listed = output(cargo.current_dir(project("")));
    let listed = Vec::from_iter(listed.lines());

    let mut find = Command::new("find");
    find.args(["src", "build.rs", "Cargo.lock", "LICENSE", "-type", "f"]);
    for file in output(find.current_dir(project(""))).lines() {
        assert!(listed.contains(&file), "{file}");
    }
    // crates.io takes 10 MB after compression.
    let sizes = listed
        .iter()
        .flat_map(|file| std::fs::metadata(project(file)));
    let size: u64 = sizes.map(|metadata| metadata.len()).sum();
    assert!(size < 20_000_000, "{size}");
}
