//! The wire in words: what packets are said to mean, and how the Console and the charts show counts.

use std::collections::BTreeMap;

use gatorscope::engine::Live;
use gatorscope::model::Channel;
use gatorscope::ui::Theme;
use ratatui::style::Modifier;

use crate::support::packets::{self, capture, hello};
use crate::support::*;

/// What the JSON lines say of each timeline packet.
fn meanings(file: &str) -> Vec<String> {
    let lines = json_lines(&succeed(&["open", file, "--json", "-e"]));
    let timeline = lines.iter().filter(|line| line["code"] == "1/1");
    timeline
        .map(|line| line["summary"].as_str().unwrap().into())
        .collect()
}

#[test]
fn a_timeline_packet_says_what_it_means() {
    let mut all = String::new();
    for file in [
        "armnn/timeline-20.08.target.bin",
        "armnn/late-activate-23.08.target.bin",
        "armnn-models/vww-23.08.target.bin",
        "armnn-models/async-kws-23.08.target.bin",
        "armnn-models/late-kws-20.08.pcapng",
    ] {
        let meanings = meanings(&data(file));
        all += &format!(
            "{file}\n  {}\n",
            meanings[..meanings.len().min(24)].join("\n  ")
        );
    }
    insta::assert_snapshot!(all);
}

#[test]
fn numbers_and_names_are_those_of_the_layers_screen() {
    let mut checked = 0;
    for file in [
        "async-kws-23.08.target.bin",
        "back-to-back.pcapng",
        "late-kws-20.08.pcapng",
        "lost-packets-23.08.pcapng",
        "twice.pcapng",
        "vww-23.08.target.bin",
    ] {
        let file = data(&format!("armnn-models/{file}"));
        let engine = load(&[&file], HISTORY);
        let mut runs = BTreeMap::<_, Vec<_>>::new();
        for target_data in engine.targets.iter() {
            let profile = &target_data.profile;
            for inference in profile.recent() {
                let names = inference
                    .runs
                    .iter()
                    .filter_map(|run| known_name(profile, run));
                runs.entry(inference.number).or_default().extend(names);
            }
        }

        for clause in meanings(&file)
            .iter()
            .flat_map(|meaning| meaning.split("; "))
        {
            if let Some((number, layers)) = clause
                .strip_prefix("inference ")
                .and_then(|rest| rest.split_once(": "))
                && let Some((first, last)) =
                    layers.split(" and ").next().unwrap().split_once(" to ")
                && let Some(names) = runs.get(&number.parse().unwrap())
            {
                let has = |shown: &str| match shown.split_once("..") {
                    Some((start, end)) => names
                        .iter()
                        .any(|name| name.starts_with(start) && name.ends_with(end)),
                    None => names.contains(&shown),
                };
                assert!(has(first) && has(last), "{file}: {clause}");
                checked += 1;
            }
        }
    }
    assert!(checked > 30, "{checked}");
}

#[test]
fn an_old_packet_keeps_its_number_and_its_names() {
    let stream = packets::timeline(&["in", "Conv2D:0:0", "out"], &vec![vec![5, 50, 5]; 20_000]);
    let engine = receive(Channel::Armnn, stream.chunks(1 << 16), HISTORY);
    Console::new(&engine.into_shared(), 160, 90)
        .press("4:6\r")
        .shows("network loaded: 3 layers, in to out")
        .shows("inference 2: in to out")
        .shows("layer in holds workload of in")
        .shows("inference 2 executes network 0x6")
        .shows("inference 2 holds run of in")
        .shows("run of in starts");
}

#[test]
fn a_capture_leads_with_what_changed_and_marks_those_bytes() {
    let mut rig = Rig::new(Live::default());
    let conn = rig.connect(&hello());
    for inferences in [1, 0xab] {
        rig.feed(
            conn,
            &capture(5, &[(0, 0), (1, 0), (2, 0), (4, inferences)]),
        );
    }

    for colour in [true, false] {
        let theme = Theme {
            colour,
            ascii: false,
            blocks: false,
        };
        let mut console = Console::themed(&rig.engine, 80, 24, theme);
        console.shows("Inferences run=171, unchanged: Network");
        let cells = console.buffer().content().iter();
        let marked = cells.filter(|cell| {
            cell.modifier
                .contains(Modifier::BOLD | Modifier::UNDERLINED)
        });
        assert_eq!(marked.map(|cell| cell.symbol()).collect::<String>(), "ab");
    }
}

#[test]
fn a_delta_that_repeats_has_advanced_but_a_level_that_repeats_is_unchanged() {
    let mut rig = Rig::new(Live::default());
    let conn = rig.connect(&packets::of("backend-counters-23.08")[..2].concat());
    for millis in [10, 20] {
        rig.feed(conn, &capture(millis, &[(0, 0), (4, 8), (9, 50)]));
    }
    Console::new(&rig.engine, 160, 24)
        .shows("capture  Inferences run=8, unchanged: Utilisation=50, Network loads=0, at 0.02");
}

/// Eight inferences a second and four flat counters, sampled every 10 ms, with `burst` more in one sample.
fn eight_a_second(seconds: i64, burst: u32, theme: Theme) -> Console {
    let samples = (1..100 * seconds).flat_map(|tick| {
        let count = (tick * 8 / 100 - (tick - 1) * 8 / 100) as u32
            + if tick == 50 * seconds { burst } else { 0 };
        capture(10 * tick, &[(0, 0), (1, 0), (2, 0), (3, 0), (4, count)])
    });
    let stream: Vec<_> = hello().into_iter().chain(samples).collect();
    let engine = receive(Channel::Armnn, stream.chunks(1 << 16), HISTORY);
    let mut console = Console::themed(&engine.into_shared(), 80, 24, theme);
    console.press("2");
    console
}

const USUAL: Theme = Theme {
    colour: true,
    ascii: false,
    blocks: false,
};

fn is_braille(glyph: char) -> bool {
    ('⠁'..='⣿').contains(&glyph)
}

#[test]
fn eight_a_second_is_a_steady_eight_beside_flat_counters() {
    for seconds in [3, 10, 60, 600] {
        let text = eight_a_second(seconds, 0, USUAL).text();
        assert_eq!(text.matches("· flat").count(), 4, "{text}");
        let (top, _) = text
            .lines()
            .find_map(|line| line.split_once("/s┤"))
            .unwrap();
        let top: f64 = top.trim_start_matches(['│', ' ']).parse().unwrap();
        assert!((7.8..8.6).contains(&top), "{text}");
        assert!(
            text.lines()
                .filter(|line| line.contains(is_braille))
                .count()
                <= 2,
            "{text}"
        );
    }
}

#[test]
fn a_spike_keeps_its_height_and_a_close_look_has_the_samples() {
    eight_a_second(60, 6, USUAL)
        .shows("smoothed over ")
        .shows("700/s┤");
    eight_a_second(60, 0, USUAL)
        .press("+++++++")
        .lacks("smoothed over ")
        .shows("100/s┤");
}

#[test]
fn charts_can_do_without_braille() {
    let text = eight_a_second(
        10,
        0,
        Theme {
            blocks: true,
            ..USUAL
        },
    )
    .text();
    assert!(
        !text.contains(is_braille) && text.contains(['▀', '█']) && text.contains('╭'),
        "{text}"
    );
}

#[test]
fn the_echo_gets_the_rows_that_the_picker_does_not_need() {
    let engine = load(&dumps("counters-23.08"), HISTORY).into_shared();
    for (width, height, most_above) in [(200, 55, 17), (80, 24, 15)] {
        let text = Console::new(&engine, width, height).text();
        let above = text.lines().position(|line| line.contains("Hex echo"));
        assert!(above.unwrap() <= most_above, "{text}");
    }
}
