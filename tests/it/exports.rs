//! Each export holds the capture's values, and leaves nothing half-written.

mod destinations;
mod replacing;

use gatorscope::wire::armnn::directory;
use gatorscope::wire::{ByteOrder, Reader};
use serde_json::Value;

use crate::support::packets::{self, capture, encoder};
use crate::support::*;

fn rows(text: &str) -> Vec<csv::StringRecord> {
    csv::Reader::from_reader(text.as_bytes())
        .records()
        .map(Result::unwrap)
        .collect()
}

/// A capture whose five counters have these names.
fn named(scratch: &Scratch, names: [&str; 5]) -> String {
    let real = packets::of("counters-20.08");
    let mut directory =
        directory::read(&mut Reader::quiet(&real[1][8..], ByteOrder::Little)).unwrap();
    for (record, name) in directory.categories[0].counters.iter_mut().zip(names) {
        record.name = name.as_bytes();
    }
    let start = encoder()
        .metadata(&packets::metadata(b"=cmd|' /C calc'"))
        .directory(&directory)
        .take();
    scratch.write(
        "named",
        [start, capture(1, &[(0, 1), (1, 2), (2, 3), (3, 4), (4, 5)])].concat(),
    )
}

#[test]
fn csv_has_a_row_for_each_sample_with_the_multiplier_applied() {
    let text = succeed(&["export", &dumps("backend-counters-23.08")[0], "-o", "-"]);
    assert!(text.starts_with(
        "time_ns,target,process,id,category,counter,core,class,units,raw,value\n2983056342036,1,npu-demo,4,"
    ));
    let sum = |id: &str, column: usize| {
        rows(&text)
            .iter()
            .filter(|row| &row[3] == id)
            .map(|row| row[column].parse::<f64>().unwrap())
            .sum::<f64>()
    };
    assert_eq!(
        (rows(&text).len(), sum("6", 9), sum("11", 10)),
        (100, 31050.0, 70450.0 * 64.0)
    );
    assert!(text.ends_with(",9,NPU_Compute,Utilisation,,absolute,percent,5140,51.4\n"));
}

#[test]
fn a_name_stays_text_in_a_spreadsheet() {
    let scratch = Scratch::new();
    let rows = rows(&succeed(&[
        "export",
        &named(&scratch, ["=1+1", "+x", "-x", "@x", "a,\"b\"\n"]),
        "-o",
        "-",
    ]));
    assert_eq!(
        rows.iter().map(|row| &row[5]).collect::<Vec<_>>(),
        ["'=1+1", "'+x", "'-x", "'@x", "a,\"b\"\\n"]
    );
    assert_eq!(&rows[0][2], "'=cmd|' /C calc'");
}

#[test]
fn json_lines_hold_every_byte_of_both_directions() {
    let (scratch, [target, host]) = (Scratch::new(), dumps("late-activate-20.08"));
    succeed(&["export", &target, &host, "-o", &scratch.path("out.JSONL")]);
    let lines = json_lines(&String::from_utf8(read(scratch.path("out.JSONL"))).unwrap());
    for (direction, file) in [("in", target), ("out", host)] {
        let hex: String = lines
            .iter()
            .filter(|line| line["direction"] == direction)
            .map(|line| line["hex"].as_str().unwrap())
            .collect();
        assert_eq!(hex::decode(hex).unwrap(), read(file));
    }
    assert_eq!(
        (&lines[1]["packet"], &lines[1]["kind"], &lines[1]["code"]),
        (&2.into(), &"connection ack".into(), &"0/1".into())
    );
}

/// What must survive a trip through an `.apc` folder, for each counter with values.
pub fn values(connections: &[Value]) -> Vec<String> {
    let counters = connections
        .iter()
        .flat_map(|connection| items(&connection["counters"]))
        .filter(|counter| counter["samples"] != 0);
    let line = |counter: &Value| {
        let fields = [
            "name",
            "core",
            "class",
            "units",
            "multiplier",
            "samples",
            "raw_sum",
            "raw_min",
            "raw_max",
        ]
        .map(|field| counter[field].to_string());
        format!(
            "{} over {}",
            fields.join(" ").replace(" (estimate)", ""),
            counter["last"][0].as_i64().unwrap() - counter["first"][0].as_i64().unwrap()
        )
    };
    let mut lines: Vec<_> = counters.map(line).collect();
    lines.sort();
    assert!(!lines.is_empty());
    lines
}

#[test]
fn an_apc_folder_reads_back_to_the_same_values() {
    let scratch = Scratch::new();
    let long: Vec<_> = packets::hello()
        .into_iter()
        .chain((0..90_000).flat_map(|tick| capture(tick, &[(0, tick as u32), (4, u32::MAX)])))
        .collect();
    let inputs = [
        dumps("backend-counters-23.08")[0].clone(),
        data("gator/v5.annotate.bin"),
        named(&scratch, ["<a href=\"x\">", "a: b", "&amp;", "'", "x: x"]),
        scratch.write("long", long),
    ];
    for input in inputs {
        succeed(&["export", &input, "-o", &scratch.path("out.apc"), "--force"]);
        let back = report(&[scratch.path("out.apc")]);
        assert_eq!(
            (values(&back), finding_kinds(&back[0]).len()),
            (values(&report(&[&input])), 0)
        );
    }
    assert!(
        fail(
            &[
                "export",
                &data("gator/v5.annotate.bin"),
                "-o",
                &project("src"),
                "--format",
                "apc",
                "--force"
            ],
            1
        )
        .contains("not an .apc folder")
    );
}

#[test]
fn the_console_exports_what_the_command_does() {
    let (scratch, [dump, _]) = (Scratch::new(), dumps("timeline-20.08"));
    let mut console = Console::new(&load(&[&dump], HISTORY).into_shared(), 160, 24);
    for extension in ["csv", "jsonl", "pftrace"] {
        let [ours, theirs] =
            ["console", "command"].map(|name| scratch.path(&format!("{name}.{extension}")));
        console.press(&format!(":export {ours}\r")).shows("wrote");
        succeed(&["export", &dump, "-o", &theirs]);
        assert!(read(&ours) == read(&theirs) && read(&ours).len() > 500);
    }
    assert!(fail(&["export", &dump, "-o", &scratch.path("out.xyz")], 2).contains("--format"));
}

#[test]
fn a_full_disk_fails_the_export() {
    let errors = fail(
        &[
            "export",
            &dumps("counters-20.08")[0],
            "-o",
            "/dev/full",
            "--format",
            "csv",
        ],
        1,
    );
    assert!(errors.contains("No space left"));
}

#[test]
fn an_export_with_no_rows_fails_and_names_the_format_that_has_some() {
    let (scratch, [timeline, _]) = (Scratch::new(), dumps("late-ack-20.08"));
    let (old, bare) = (
        scratch.write("old.csv", "mine"),
        scratch.write("bare", packets::hello()),
    );
    let cases = [
        (
            &timeline,
            "-",
            "no counter samples; export its 7 inferences as rows of layers (--format layers) or a Perfetto trace",
        ),
        (&timeline, &old, "--format perfetto"),
        (&timeline, &scratch.path("new.apc"), "--format perfetto"),
        (
            &bare,
            &scratch.path("new.pftrace"),
            "export its 2 packets as JSON lines",
        ),
    ];
    for (input, out, advice) in cases {
        let Finished {
            status,
            out,
            errors,
        } = run(&["export", input, "-o", out, "--force"]);
        assert!(
            status.code() == Some(1) && out.is_empty() && errors.contains(advice),
            "{errors}"
        );
    }

    let mut console = Console::new(&load(&[&timeline], HISTORY).into_shared(), 200, 24);
    console
        .press(&format!(":export {old} --force\r"))
        .shows("--format perfetto");
    assert_eq!((read(&old), scratch.files().len()), (b"mine".to_vec(), 2));
}

#[test]
fn extreme_multipliers_give_short_numbers_in_reports_and_csv() {
    let input = data("cases/multipliers.bin");
    let text = succeed(&["report", &input]);
    assert!(
        text.lines().all(|line| line.len() < 120) && !text.contains("inf"),
        "{text}"
    );
    let m3: Vec<_> = text
        .lines()
        .find(|line| line.contains(" m3 "))
        .unwrap()
        .split_whitespace()
        .collect();
    assert_eq!(
        m3[4..],
        ["-4,294,967,295", "-1,431,655,767", "-1"],
        "minimum, mean and maximum"
    );
    let plain = succeed(&["open", "--plain", "--full", &input]);
    assert!(
        plain.contains("x1e308") && plain.lines().all(|line| line.len() < 120),
        "{plain}"
    );
    Console::new(&load(&[&input], HISTORY).into_shared(), 120, 30)
        .shows("1.3e319")
        .shows("×1e308");

    let rows = rows(&succeed(&["export", &input, "-o", "-"]));
    assert_eq!(
        [0, 2, 4].map(|uid| &rows[uid][10]),
        ["4.294967295e317", "-4294967295", "4.294967295e-291"]
    );
}

#[test]
fn a_bad_field_in_the_directory_spoils_only_its_own_counter() {
    let (scratch, whole) = (Scratch::new(), read(data("cases/multipliers.bin")));
    let multiplier = memchr::memmem::find(&whole, &(-1_f64).to_le_bytes()).unwrap();
    let not_a_number = packets::patched(&whole, multiplier + 4, 0x7ff8_0000);
    let unknown_class = packets::patched(&whole, multiplier - 4, 7 << 16);

    for (bytes, expected) in [(not_a_number, 1.0), (unknown_class, -1.0)] {
        let connection = report(&[scratch.write("bad", bytes)]).remove(0);
        let multipliers =
            ["m2", "m3", "m6"].map(|name| counter(&connection, name)["multiplier"].as_f64());
        assert_eq!(multipliers, [expected, -1.0, 1e30].map(Some));
        assert_eq!(finding_kinds(&connection), ["malformed"]);
        assert!(
            connection["findings"][0]["message"]
                .as_str()
                .unwrap()
                .contains("counter 2: ")
        );
    }
}
