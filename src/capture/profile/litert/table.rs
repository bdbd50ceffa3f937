//! One of LiteRT's tables of operators in run order.
//!
//! No CSV library reads its CSV form, because nothing is quoted and XNNPACK's types hold commas. The text form's tabs
//! are often lost in copying. So in both forms, a row's fields are found from its two percentages.

use super::{Statistics, nanos_of_micros};

/// Percentages that add up to within this of 100 are of a whole table.
const ROUNDING_PERCENT: f64 = 1.0;

/// What a table lists the operators of.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Graph {
    #[default]
    Primary,
    /// A loop's body, a branch, or another signature of the model.
    Subgraph,
    /// The operators inside the graphs' delegate nodes.
    Delegate,
}

#[derive(Clone, Debug)]
pub(super) struct Row {
    pub(super) node_type: String,
    pub(super) name: String,
    /// The mean time of one call, to the microsecond.
    mean_ms: f64,
    /// The row's share of its table's time.
    percent: f64,
    pub(super) calls: u64,
}

/// How a table's rows are laid out, as its headings show.
#[derive(Debug)]
pub(super) struct Columns {
    /// How many words a logger, such as Android's, puts before each line.
    prefix_words: usize,
    /// Absent in the text form, where white space parts the fields.
    separator: Option<char>,
    /// How many numbers stand before the percentages. Some releases have a `start` column.
    leading_numbers: usize,
}

impl Columns {
    /// Whether `line` is the headings of a table of operators, and not those of the totals by type.
    pub(super) fn are_headings(line: &str) -> bool {
        /// A longer line is not of a table. It may be from a program that holds these words, as gatorscope does.
        const LONGEST: usize = 512;
        line.len() <= LONGEST
            && ["node type", "cdf%", "times called"]
                .iter()
                .all(|word| line.contains(word))
    }

    /// Absent if columns have been added, removed or moved.
    pub(super) fn of(headings: &str) -> Option<Self> {
        let (prefix, rest) = headings.split_once("node type")?;
        let letters = rest
            .to_lowercase()
            .replace(|c: char| !c.is_ascii_alphabetic() && c != '%', "");
        let has_start = letters.starts_with("start");
        if letters.trim_start_matches("start") != "firstavgms%cdf%memkbtimescalledname" {
            return None;
        }
        Some(Self {
            prefix_words: prefix
                .trim_end_matches(['[', '"'])
                .split_whitespace()
                .count(),
            separator: rest
                .chars()
                .find(|c| !rest.starts_with(']') && [',', ';', '\t'].contains(c)),
            leading_numbers: 2 + usize::from(has_start),
        })
    }

    fn is_separator(&self, c: char) -> bool {
        self.separator
            .map_or(c.is_whitespace(), |separator| c == separator)
    }

    /// Takes off white space, and the quotes and empty cells that a spreadsheet adds.
    fn trim<'a>(&self, text: &'a str) -> &'a str {
        text.trim_matches(|c: char| c.is_whitespace() || c == '"' || self.is_separator(c))
    }

    pub(super) fn row(&self, mut line: &str) -> Option<Row> {
        for _ in 0..self.prefix_words {
            (_, line) = line.trim_start().split_once(char::is_whitespace)?;
        }

        // Each field that is not empty, with where it starts.
        let mut fields = Vec::new();
        let mut start = 0;
        for field in line.split_inclusive(|c| self.is_separator(c)) {
            if !self.trim(field).is_empty() {
                fields.push((start, self.trim(field)));
            }
            start += field.len();
        }
        let percentages = fields
            .windows(2)
            .position(|pair| pair.iter().all(|(_, field)| field.ends_with('%')))?;
        let type_fields = &fields[..percentages.checked_sub(self.leading_numbers)?];
        let [
            (_, mean),
            (_, percent),
            _,
            _,
            (_, calls),
            (name_start, _),
            ..,
        ] = fields[percentages - 1..]
        else {
            return None;
        };

        // Where semicolons part the fields, a spreadsheet writes decimal commas.
        let number = |field: &str| field.replace(',', ".").parse::<f64>().ok();
        let type_fields = Vec::from_iter(type_fields.iter().map(|(_, field)| *field));
        let node_type = type_fields.join(if self.separator.is_some() { ", " } else { " " });
        let is_aligned = fields[percentages - self.leading_numbers..percentages]
            .iter()
            .all(|(_, field)| number(field).is_some());
        if node_type.is_empty() || !is_aligned {
            return None;
        }
        Some(Row {
            node_type,
            // The CSV form writes a tab for each comma of a name.
            name: self.trim(&line[name_start..]).replace('\t', ","),
            mean_ms: number(mean).filter(|mean| mean.is_finite() && *mean >= 0.0)?,
            percent: number(percent.trim_end_matches('%'))?,
            calls: number(calls)? as u64,
        })
    }
}

#[derive(Debug)]
pub(super) struct Table {
    pub(super) graph: Graph,
    pub(super) rows: Vec<Row>,
    /// The figures of the line `Timings (microseconds)`, which follows the table.
    pub(super) total: Option<Statistics>,
    /// That line has been read.
    pub(super) is_closed: bool,
}

impl Table {
    pub(super) fn new(graph: Graph) -> Self {
        Self {
            graph,
            rows: Vec::new(),
            total: None,
            is_closed: false,
        }
    }

    /// Whether the table has nothing but the steps of loading a model.
    pub(super) fn is_initialisation(&self) -> bool {
        let steps = ["AllocateTensors", "ModifyGraphWithDelegate"];
        self.rows.iter().all(|row| steps.contains(&&*row.node_type))
    }

    fn percent(&self) -> f64 {
        self.rows.iter().map(|row| row.percent).sum()
    }

    pub(super) fn is_cut_off(&self) -> bool {
        self.percent() < 100.0 - ROUNDING_PERCENT
    }

    /// Whether this is the layout of LiteRT 2, which has no tensors' names. It has one table for all graphs, and its
    /// `times called` and `Timings` are sums over all inferences.
    pub(super) fn is_cumulative(&self) -> bool {
        let is_placeholder =
            |row: &Row| row.name.starts_with("[Builtin]:") || row.name.starts_with("[Delegate]:");
        self.rows.iter().any(is_placeholder)
    }

    /// In how many inferences the graph ran.
    pub(super) fn runs(&self) -> Option<u64> {
        if !self.is_cumulative() {
            return Some(self.total?.count);
        }
        // The first built-in operator cannot be inside a loop or a branch. A delegate's row may stand for several.
        let first = self
            .rows
            .iter()
            .find(|row| row.name.starts_with("[Builtin]:"));
        let fewest = self.rows.iter().map(|row| row.calls).min();
        first
            .map(|row| row.calls)
            .or(fewest)
            .filter(|runs| *runs > 0)
    }

    /// Each row, with its mean time in one of the benchmark's `inferences`.
    pub(super) fn timed_rows(&self, inferences: Option<u64>) -> impl Iterator<Item = (&Row, u64)> {
        let runs = self.runs().unwrap_or(1) as f64;
        let divisor = if self.is_cumulative() { runs } else { 1.0 };
        // A branch runs in only some of the inferences.
        let frequency = inferences
            .filter(|_| self.runs().is_some())
            .map_or(1.0, |all| runs / all as f64);
        let is_whole = (self.percent() - 100.0).abs() <= ROUNDING_PERCENT;
        let total_us = self
            .total
            .filter(|_| is_whole)
            .map(|total| total.mean_ns as f64 / 1e3);

        self.rows.iter().map(move |row| {
            // The oldest releases print 0 calls. All round the mean to a microsecond and the calls down to a whole
            // number, so the percentage is the better figure wherever the two differ by more than its own rounding.
            let mut micros = row.mean_ms * 1e3 * row.calls.max(1) as f64;
            if let Some(total_us) = total_us
                && (total_us * row.percent / 100.0 - micros).abs() > total_us * 1e-5
            {
                micros = total_us * row.percent / 100.0;
            }
            (row, nanos_of_micros(micros / divisor * frequency))
        })
    }
}
