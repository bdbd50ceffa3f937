//! The gate on real runs beside other processes, with nothing but times by the clock to go on.

use super::*;

/// The layers' names, and the rows of each run.
fn noise(name: &str) -> (Vec<String>, Vec<Rows>) {
    let mut reader = csv::Reader::from_path(data(&format!("noise/{name}.csv"))).unwrap();
    let names = reader
        .headers()
        .unwrap()
        .iter()
        .skip(2)
        .map(Into::into)
        .collect();
    let mut runs: Vec<Rows> = Vec::new();
    for record in reader.records().map(Result::unwrap) {
        runs.resize_with(record[0].parse::<usize>().unwrap() + 1, Vec::new);
        let row = record.iter().skip(2).map(|nanos| nanos.parse().unwrap());
        runs.last_mut().unwrap().push(row.collect());
    }
    (names, runs)
}

/// How the gate fares over all ordered pairs of one model's runs.
#[derive(Debug, Default)]
struct Score {
    pairs: usize,
    false_alarms: usize,
    /// With one layer made 25% slower: it is named and no other layer is, or the verdict is same or faster.
    trials: usize,
    named: usize,
    missed: usize,
}

fn score(name: &str, slowed: &[&str]) -> Score {
    let (names, runs) = noise(name);
    let sides = |change: &dyn Fn(&Rows) -> Rows| {
        Vec::from_iter(runs.iter().map(|rows| side(&names, &change(rows))))
    };
    let unchanged = sides(&Rows::clone);
    let all = 0..runs.len();
    let pairs = all.clone().flat_map(|a| all.clone().map(move |b| (a, b)));
    let pairs = Vec::from_iter(pairs.filter(|(a, b)| a != b));

    let mut score = Score {
        pairs: pairs.len(),
        ..Score::default()
    };
    for &(a, b) in &pairs {
        let comparison = Comparison::of(&unchanged[a], &unchanged[b], 0.1);
        score.false_alarms += usize::from(comparison.gate() == Gate::Slower);
    }
    for layer in slowed {
        let place = names.iter().position(|name| name == layer).unwrap();
        let slower = sides(&|rows| scaled(rows, place, 125));
        for &(a, b) in &pairs {
            let comparison = Comparison::of(&unchanged[a], &slower[b], 0.1);
            score.trials += 1;
            score.named += usize::from(slower_layers(&comparison) == [*layer]);
            score.missed += usize::from(matches!(
                comparison.verdict,
                Verdict::Same | Verdict::Faster
            ));
        }
    }
    println!("{name}, {slowed:?}: {score:?}");
    score
}

#[test]
fn a_short_layer_is_named_and_nothing_is_a_false_alarm() {
    for (name, slowed) in [
        (
            "kws-23.08",
            &["Conv2D:0:0", "Conv2D:0:2", "DepthwiseConv2D:0:3"][..],
        ),
        ("kws-20.08", &["DepthwiseConv2D:0:1", "DepthwiseConv2D:0:5"]),
        ("vww-23.08", &["Conv2D:0:0", "Conv2D:0:6"]),
        ("resnet-23.08", &["Conv2D:0:0", "Conv2D:0:4"]),
    ] {
        let score = score(name, slowed);
        let is_named = 100 * score.named >= 85 * score.trials;
        assert!(
            score.false_alarms == 0 && score.missed == 0 && is_named,
            "{name}: {score:?} of {}",
            score.pairs
        );
    }
}

/// In many of these runs such a layer was interrupted every time, so its true time is not in them.
#[test]
fn a_layer_longer_than_a_time_slice_raises_no_false_alarm() {
    for (name, slowed) in [
        ("kws-20.08", "Conv2D:0:2"),
        ("resnet-23.08", "Conv2D:0:1"),
        ("resnet-20.08", "Conv2D:0:1"),
        ("iris-23.08", "Conv2D:0:17"),
    ] {
        let score = score(name, &[slowed]);
        assert!(
            score.false_alarms == 0 && score.missed <= 2,
            "{name}: {score:?}"
        );
    }
}

#[test]
fn a_large_regression_is_never_put_down_to_a_busy_machine() {
    let (names, runs) = noise("resnet-20.08");
    let convolutions = || (0..names.len()).filter(|layer| names[*layer].starts_with("Conv2D"));
    for (nth, rows) in runs.iter().enumerate() {
        let slower = convolutions().fold(rows.clone(), |rows, layer| scaled(&rows, layer, 1000));
        let comparison = Comparison::of(&side(&names, &runs[0]), &side(&names, &slower), 0.1);
        assert_eq!(comparison.gate(), Gate::Slower, "run {nth}");
    }
}
