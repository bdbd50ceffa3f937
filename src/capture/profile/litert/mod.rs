//! The output of LiteRT's `benchmark_model --enable_op_profiling`, as text or as CSV.
//!
//! The tool prints only averages. Each benchmark therefore becomes a network with one inference, the average one.

mod kinds;
mod operators;
mod table;

use self::table::{Columns, Graph, Table};
use super::{AT, CONN};
use crate::capture::{Halt, Out};
use crate::engine::Record;
use crate::model::text::clean;
use crate::model::{
    Averages, Channel, Closer, Connection, Direction, FindingKind, Preparation, Timestamp,
};
use crate::wire::profile::{self, MAX_NETWORKS, MAX_ROWS, Run};

/// The most complaints about one file that are kept.
const MAX_FLAWS: usize = 32;

/// The figures of a line such as `count=50 first=4700 curr=4000 min=3900 max=4700 avg=4000 std=100`.
#[derive(Clone, Copy, Debug)]
struct Statistics {
    count: u64,
    first_ns: u64,
    mean_ns: u64,
    min_ns: u64,
    worst_ns: u64,
    std_ns: u64,
    /// Only newer releases print it.
    median_ns: Option<u64>,
}

impl Statistics {
    /// If all runs took the same time, the line has only `count` and `curr`.
    fn parse(line: &str) -> Option<Self> {
        let time = |label| number_after(line, label).map(nanos_of_micros);
        let count = number_after(line, "count=")? as u64;
        let last_ns = time(" curr=")?;
        let is_cut_short = time(" first=").is_some() && time(" std=").is_none();
        (count > 0 && !is_cut_short).then(|| Self {
            count,
            first_ns: time(" first=").unwrap_or(last_ns),
            mean_ns: time(" avg=").unwrap_or(last_ns),
            min_ns: time(" min=").unwrap_or(last_ns),
            worst_ns: time(" max=").unwrap_or(last_ns),
            std_ns: time(" std=").unwrap_or(0),
            median_ns: time(" median="),
        })
    }
}

/// The number that follows `label`, unless it is negative.
fn number_after(line: &str, label: &str) -> Option<f64> {
    let (_, rest) = line.split_once(label)?;
    let (number, _) = fast_float2::parse_partial::<f64, _>(rest.trim_start()).ok()?;
    (number.is_finite() && number >= 0.0).then_some(number)
}

/// The result is at most about three days, so that no sum over a file's rows can overflow.
fn nanos_of_micros(micros: f64) -> u64 {
    ((micros * 1e3).round() as u64).min(1 << 44)
}

/// All that the tool printed for one run of one model.
#[derive(Debug, Default)]
struct Benchmark {
    model: String,
    load_ns: Option<u64>,
    /// The tool prints its statistics twice: after the warm-up, and after the runs that count.
    warm_up: Option<Statistics>,
    inferences: Option<Statistics>,
    first_ns: Option<u64>,
    peak_memory_bytes: Option<u64>,
    memory_growth_bytes: Option<u64>,
    /// The tool has printed its results, so it did not fail after the warm-up.
    has_results: bool,
    /// The tables in run order. The other tables repeat their rows.
    tables: Vec<Table>,
}

impl Benchmark {
    /// Reads a line of the results, and ignores any other. Each label has an older and a newer wording.
    fn read_result(&mut self, line: &str) {
        let bytes = |label| number_after(line, label).map(|mib| (mib * 1_048_576.0) as u64);
        if line.contains("nference timings in us:") {
            let time = |label| number_after(line, label).map(nanos_of_micros);
            self.has_results = true;
            self.load_ns = time("Init:").or(self.load_ns);
            self.first_ns = time("First inference:");
        } else if line.contains("BENCHMARK RESULTS") {
            self.has_results = true;
        } else if line.contains("footprint") || line.contains("Peak memory:") {
            let peak = bytes("periodic monitoring:").or(bytes("Peak memory:"));
            let growth = bytes(" overall=").or(bytes("Overall footprint:"));
            self.peak_memory_bytes = peak.or(self.peak_memory_bytes);
            self.memory_growth_bytes = growth.or(self.memory_growth_bytes);
        }
    }

    fn has_ended(&self) -> bool {
        self.has_results || !self.tables.is_empty()
    }

    /// Appends the benchmark's packets. Its inference begins at `start`, and the result is when it ends.
    fn encode(&self, bytes: &mut Vec<u8>, start: Timestamp) -> Timestamp {
        // An excerpt of a log may lack the warm-up's line.
        let (warm_up, inferences) = match self.inferences {
            Some(inferences) => (self.warm_up, Some(inferences)),
            None => (None, self.warm_up.filter(|_| self.has_results)),
        };
        let operators = operators::of(&self.tables);
        let mut notes = operators.notes;
        let operators_ns: u64 = operators.layers.iter().map(|(_, nanos)| nanos).sum();
        let whole = inferences.or(operators.total);
        let mean_ns = whole.map_or(operators_ns, |whole| whole.mean_ns);
        if operators.layers.is_empty() {
            notes.push(
                "There is no table of operators; --enable_op_profiling=true prints one".into(),
            );
        } else if inferences.is_none() {
            notes.push("The log's line for whole inferences is missing, so an inference is the sum of its operators".into());
        } else if operators_ns > mean_ns + mean_ns / 10 {
            notes.push("The operators add up to more than an inference, so their table includes the warm-up or is of another run".into());
        }

        let averages = Averages {
            runs: whole.map(|whole| whole.count).or(operators.runs),
            mean_ns,
            first_ns: self.first_ns.or(warm_up.map(|warm_up| warm_up.first_ns)),
            min_ns: whole.map(|whole| whole.min_ns),
            median_ns: whole.and_then(|whole| whole.median_ns),
            worst_ns: whole.map(|whole| whole.worst_ns),
            std_ns: whole.map(|whole| whole.std_ns),
            peak_memory_bytes: self.peak_memory_bytes,
            memory_growth_bytes: self.memory_growth_bytes,
        };
        let benchmark = profile::Benchmark {
            model: self.model.clone(),
            preparation: Preparation {
                optimise_ns: None,
                load_ns: self.load_ns,
            },
            averages,
            notes: notes.join(". "),
        };
        profile::encode_benchmark(bytes, &benchmark);
        for (layer, _) in &operators.layers {
            profile::encode_layer(bytes, layer);
        }
        profile::encode_inference(bytes, start, Some(mean_ns), |bytes| {
            let mut offset_ns = 0;
            for (layer, &(_, nanos)) in operators.layers.iter().enumerate() {
                let run = Run {
                    layer,
                    offset_ns,
                    nanos,
                };
                profile::encode_run(bytes, &run, std::iter::empty());
                offset_ns += nanos as i64;
            }
        });
        start.plus(mean_ns.max(operators_ns) as i64)
    }
}

/// What the lines that come next are.
#[derive(Debug, Default)]
enum Expecting {
    /// Log lines, or the headings of a table in run order.
    #[default]
    Log,
    /// The rows of the benchmark's last table.
    Rows(Columns),
    /// A table that repeats those rows: the slowest of them, or their totals by type.
    Repeats,
}

/// A reader of a log's lines, with the benchmarks that it has found.
#[derive(Debug, Default)]
pub(super) struct Benchmarks {
    finished: Vec<Benchmark>,
    current: Benchmark,
    expecting: Expecting,
    /// Which graph the next table is of.
    graph: Graph,
    /// The tables are of the model's loading, and not of its inferences.
    is_initialisation: bool,
    lines: usize,
    rows: usize,
    flaws: Vec<(FindingKind, String)>,
}

impl Benchmarks {
    /// Whether the text had no benchmark, and not even a table that cannot be read.
    pub(super) fn is_empty(&self) -> bool {
        let mut kinds = self.flaws.iter().map(|(kind, _)| *kind);
        self.finished.is_empty() && !kinds.any(|kind| kind == FindingKind::Malformed)
    }

    pub(super) fn read(&mut self, line: &str) {
        self.lines += 1;
        if let Expecting::Rows(columns) = &self.expecting
            && line.matches('%').count() >= 2
            && !line.contains("node type")
        {
            let row = columns.row(line);
            match (row, self.current.tables.last_mut()) {
                (Some(_), _) if self.rows == MAX_ROWS => self.flaw_of_limit(),
                (Some(row), Some(table)) => {
                    self.rows += 1;
                    table.rows.push(row);
                }
                _ => self.flaw(
                    FindingKind::Malformed,
                    "this is not a row of LiteRT's table, so an operator is missing",
                ),
            }
        } else if !self.read_frame(line) {
            self.read_log(line);
        }
    }

    /// Reads the titles, headings and totals around tables. False for any other line.
    fn read_frame(&mut self, line: &str) -> bool {
        let is_title = |title| line.contains("==") && line.contains(title);
        if is_title(" Run Order ") {
            self.expecting = Expecting::Log;
        } else if is_title(" Top by ") || is_title(" Summary by ") {
            self.expecting = Expecting::Repeats;
        } else if Columns::are_headings(line) {
            match Columns::of(line) {
                _ if self.is_initialisation || matches!(self.expecting, Expecting::Repeats) => {}
                Some(columns) => self.begin_table(columns),
                None => self.flaw(
                    FindingKind::Malformed,
                    "this table's columns are not as LiteRT prints them, so it is left out",
                ),
            }
        } else if let Some(count) = number_after(line, "Number of nodes executed:") {
            self.expecting = Expecting::Repeats;
            let rows = self.open_table().map(|table| table.rows.len());
            if let Some(rows) = rows.filter(|rows| *rows != count as usize) {
                let message = format!("LiteRT ran {count} operators, but its table has {rows}");
                self.flaw(FindingKind::Missing, &message);
            }
        } else if line.contains("Timings (microseconds):") {
            if let Some(table) = self.open_table() {
                table.total = Statistics::parse(line);
                table.is_closed = true;
            }
            self.expecting = Expecting::Log;
            self.graph = Graph::Primary;
        } else if line.contains("Profiling Info for ") {
            self.is_initialisation = line.contains("Initialization");
            self.expecting = Expecting::Log;
        } else if line.contains("Subgraph (index:") {
            self.graph = Graph::Subgraph;
        } else if line.contains("Delegate internal:") {
            self.graph = Graph::Delegate;
        } else {
            return false;
        }
        true
    }

    /// The table whose totals have yet to come.
    fn open_table(&mut self) -> Option<&mut Table> {
        let table = self.current.tables.last_mut()?;
        (!table.is_closed && !self.is_initialisation).then_some(table)
    }

    fn begin_table(&mut self, columns: Columns) {
        // An excerpt may begin inside the initialisation's section, after its title.
        let tables = &mut self.current.tables;
        if tables.iter().all(Table::is_initialisation) {
            tables.clear();
        }
        if self.graph == Graph::Primary && !tables.is_empty() {
            self.begin_benchmark();
        }
        if self.rows == MAX_ROWS {
            return self.flaw_of_limit();
        }
        self.rows += 1;
        self.current.tables.push(Table::new(self.graph));
        self.expecting = Expecting::Rows(columns);
    }

    fn read_log(&mut self, line: &str) {
        if let Some((_, path)) = line.split_once("Graph: [") {
            self.begin_benchmark();
            let path = path.rsplit_once(']').map_or(path, |(path, _)| path);
            self.current.model = clean(path.rsplit(['/', '\\']).next().unwrap_or(path).as_bytes());
        } else if let Some(milliseconds) = number_after(line, "Initialized session in") {
            if self.current.has_ended() || self.current.warm_up.is_some() {
                self.begin_benchmark();
            }
            self.current.load_ns = Some(nanos_of_micros(milliseconds * 1e3));
        } else if !line.contains("Memory (bytes):")
            && let Some(statistics) = Statistics::parse(line)
        {
            if self.current.has_ended() {
                self.begin_benchmark();
            }
            match self.current.warm_up {
                None => self.current.warm_up = Some(statistics),
                Some(_) => self.current.inferences = Some(statistics),
            }
        } else if line.contains("Dropping ProfileBuffer event") {
            let message = "LiteRT's buffer was full, so operators' times are too low; raise --max_profiling_buffer_entries";
            self.flaw(FindingKind::Missing, message);
        } else {
            self.current.read_result(line);
        }
    }

    /// Ends the current benchmark, and keeps it if it has any results.
    fn begin_benchmark(&mut self) {
        let is_in_rows = matches!(std::mem::take(&mut self.expecting), Expecting::Rows(_));
        self.is_initialisation = false;
        let mut benchmark = std::mem::take(&mut self.current);
        if is_in_rows && benchmark.tables.last().is_some_and(Table::is_cut_off) {
            self.flaw(
                FindingKind::CutOff,
                "LiteRT's table ends early, so its last operators are missing",
            );
        }
        if benchmark.tables.iter().all(Table::is_initialisation) {
            benchmark.tables.clear();
        }

        let has_times = benchmark.has_results && benchmark.warm_up.is_some();
        if !has_times && benchmark.tables.is_empty() {
            return;
        }
        match self.finished.len() < MAX_NETWORKS {
            true => self.finished.push(benchmark),
            false => self.flaw_of_limit(),
        }
    }

    pub(super) fn finish(&mut self) {
        self.begin_benchmark();
    }

    fn flaw_of_limit(&mut self) {
        let message = format!(
            "a file may have {MAX_NETWORKS} benchmarks and {MAX_ROWS} rows; more are left out"
        );
        self.flaw(FindingKind::Limit, &message);
    }

    fn flaw(&mut self, kind: FindingKind, message: &str) {
        let is_known = self.flaws.iter().any(|(_, known)| known.ends_with(message));
        if !is_known && self.flaws.len() < MAX_FLAWS {
            self.flaws
                .push((kind, format!("line {}: {message}", self.lines)));
        }
    }

    pub(super) fn replay(self, name: &str, out: &mut Out<'_>) -> Result<(), Halt> {
        out.open(CONN, AT, &Connection::new(Channel::LitertProfile, name))?;
        let mut start = Timestamp(0);
        for benchmark in &self.finished {
            let mut bytes = Vec::new();
            start = benchmark.encode(&mut bytes, start);
            out.give(Record::data(CONN, AT, Direction::In, &bytes))?;
        }
        for (kind, message) in &self.flaws {
            out.flaw(*kind, message)?;
        }
        out.close(CONN, AT, Closer::Peer)
    }
}
