//! Which options the file in the current folder may set.
//!
//! That file may have come with a stranger's repository. It may choose what is measured and how that is shown. It may
//! not start a program, write a file, open or dial a socket, or pick a process. Options are listed by their
//! [`CliOption::signature`], and one that is not listed is refused.

use super::options::CliOption;

#[rustfmt::skip]
const HARMLESS: &[&str] = &[
    // What is measured.
    "timeline", "stacks", "no-preload", "select LIST", "period TIME", "duration TIME",
    // What is counted, and how it is judged.
    "skip N", "from TIME", "to TIME", "fail-over PERCENT", "model FILE.tflite", "symbols DIR",
    // How it is shown.
    "plain", "echo", "echo-all", "json", "markdown", "top N", "full", "no-mouse", "ascii", "blocks",
];

pub(super) fn is_harmless(option: CliOption<'_>) -> bool {
    // gatord saves the counters that it is asked for in a file on the board.
    let reconfigures_gatord =
        option.subcommand == "connect" && ["select", "stacks"].contains(&option.name);
    HARMLESS.contains(&option.signature().as_str()) && !reconfigures_gatord
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;
    use crate::cli::args::Cli;

    #[rustfmt::skip]
    const REFUSED: &[&str] = &[
        // These write a file, or decide what is written. `open` writes packets to disk once `--memory` is full.
        "write FILE", "keep DIR", "force", "output OUT", "format FORMAT", "capture N", "memory SIZE",
        // These open or dial a socket, or pick a process.
        "namespace NAME", "to NAME", "tcp [ADDR:]PORT", "annotate", "demo", "pid PID",
        // This starts a program many times.
        "runs N",
        // These can send a target anything, or keep it waiting.
        "file FILE", "config FILE", "no-ack",
        // These decide what `gatorscope target` listens on, and what it sends to a host.
        "driver", "annotate PEER", "gatord", "name NAME", "big-endian", "counters N", "inferences N", "flood N",
        "write-size BYTES", "layers N",
    ];

    #[test]
    fn every_option_is_either_harmless_or_refused() {
        let cli = Cli::command();
        let signatures = CliOption::all(&cli).into_iter().map(CliOption::signature);
        let signatures = Vec::from_iter(signatures);
        let classed = [HARMLESS, REFUSED].concat();

        let times_listed = |signature: &str| classed.iter().filter(|s| **s == signature).count();
        let unclassed = Vec::from_iter(signatures.iter().filter(|s| times_listed(s) != 1));
        assert!(
            unclassed.is_empty(),
            "put each of {unclassed:?} in either HARMLESS or REFUSED"
        );
        for listed in classed {
            assert!(signatures.contains(&listed.into()), "{listed} is no option");
        }
    }

    #[test]
    fn the_manual_lists_the_harmless_options() {
        let page = include_str!("../../../docs/settings.md");
        let (_, list) = page.split_once("and set these options:\n\n").unwrap();
        let (list, _) = list.split_once(".\n").unwrap();

        let listed = Vec::from_iter(list.split('`').skip(1).step_by(2));
        let names = HARMLESS.iter().flat_map(|option| option.split(' ').next());
        assert_eq!(listed, Vec::from_iter(names));
    }
}
