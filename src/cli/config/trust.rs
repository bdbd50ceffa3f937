//! Which options the file in the current folder may set.
//!
//! That file may have come with a stranger's repository. It may choose what is measured and how that is shown. It may
//! not start or end a program, write a file, open or dial a socket, pick a process, or change the verdict of a gate.
//! Options are listed by their [`CliOption::signature`], and one that is not listed is refused.

use std::time::Duration;

use super::options::CliOption;
use crate::model::units;

/// What is measured and counted.
#[rustfmt::skip]
const MEASURING: &[&str] = &[
    "timeline", "stacks", "select LIST", "period TIME", "skip N", "from TIME", "to TIME", "model FILE.tflite",
    "symbols DIR",
];
/// How it is shown.
#[rustfmt::skip]
const SHOWING: &[&str] = &[
    "plain", "echo", "echo-all", "json", "markdown", "top N", "full", "no-mouse", "ascii", "blocks",
];
/// Arm NN sleeps for a whole period, so its application cannot exit for that long.
const LONGEST_PERIOD: Duration = Duration::from_secs(1);

pub(super) fn is_harmless(option: CliOption<'_>) -> bool {
    let may_measure = match option.subcommand {
        // A file that chose what a gate counts could leave the slow part out.
        "compare" | "bench" => false,
        // gatord saves the counters that it is asked for in a file on the board.
        "connect" => !["select", "stacks"].contains(&option.name),
        _ => true,
    };
    let signature = option.signature();
    SHOWING.contains(&signature.as_str()) || may_measure && MEASURING.contains(&signature.as_str())
}

/// Describes the value of a harmless option, if that value is not harmless.
pub(super) fn harmful_value(name: &str, texts: &[String]) -> Option<&'static str> {
    let is_long = |text: &String| units::parse_time(text).is_ok_and(|time| time > LONGEST_PERIOD);
    (name == "period" && texts.iter().any(is_long)).then_some("a period over 1s")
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
        // These end the program early, or leave it unprotected from a full socket.
        "duration TIME", "no-preload",
        // This could loosen the gate that the user has set.
        "fail-over PERCENT",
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
        let classed = [MEASURING, SHOWING, REFUSED].concat();

        let times_listed = |signature: &str| classed.iter().filter(|s| **s == signature).count();
        let unclassed = Vec::from_iter(signatures.iter().filter(|s| times_listed(s) != 1));
        assert!(
            unclassed.is_empty(),
            "put each of {unclassed:?} in one of MEASURING, SHOWING and REFUSED"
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
        let names = MEASURING
            .iter()
            .chain(SHOWING)
            .flat_map(|option| option.split(' ').next());
        assert_eq!(listed, Vec::from_iter(names));
    }
}
