//! A JSON profile's events, as a tree.

use super::scanner::{Result, ScanError, Scanner};
use crate::model::TensorShape;
use crate::model::text::clean;

/// Real profiles are five deep.
const MAX_DEPTH: usize = 32;
/// The most events and measurements in one profile.
const MAX_NODES: usize = 1 << 21;
pub(super) const GPU_TIMER: &str = "OpenClKernelTimer/";
const CPU_TIMER: &str = "NeonKernelTimer/";
/// How far a duration may differ from its stop time minus its start time, because of rounding.
const ROUNDING_NS: u64 = 1000;

/// Something that was timed, once in each inference. All times are in nanoseconds.
#[derive(Debug, Default)]
pub(super) struct Event {
    /// The event's key, without the `_#N` that numbers it.
    pub(super) name: String,
    number: u64,
    pub(super) guid: Option<String>,
    pub(super) durations: Vec<i64>,
    /// Start times. The oldest profile format has none.
    pub(super) starts: Vec<i64>,
    /// Read only for an event with kernel timers, to realign them.
    stops: Vec<i64>,
    /// Nested events, and kernel timers.
    pub(super) children: Vec<Event>,
}

impl Event {
    pub(super) fn is_timer(&self) -> bool {
        self.name.starts_with(GPU_TIMER) || self.name.starts_with(CPU_TIMER)
    }

    /// The N of a timer's `NeonKernelTimer/N: KERNEL`.
    fn timer_index(&self) -> Option<u32> {
        let index = self.name.split(['/', ':']).nth(1)?;
        index.parse().ok().filter(|_| self.is_timer())
    }

    /// Up to 21.08, Arm NN fills an event's arrays by position: kernel timers, duration, start, stop.
    /// If N kernels run only in the first inference, every later value lands N arrays too early, and
    /// the last N arrays keep one value. This moves the values back, or drops them if they still do not add up.
    fn realign(&mut self) {
        let timers = self.children.iter_mut().filter(|child| child.is_timer());
        let mut arrays = Vec::from_iter(timers.map(|timer| &mut timer.durations));
        let is_shifted = |first: &&mut Vec<i64>| (1..first.len()).contains(&self.stops.len());
        if !arrays.first().is_some_and(is_shifted) {
            return;
        }
        arrays.extend([&mut self.durations, &mut self.starts, &mut self.stops]);
        let mut later = Vec::from_iter(
            arrays
                .iter_mut()
                .map(|array| array.split_off(array.len().min(1))),
        );
        later.retain(|values| !values.is_empty());

        let [.., durations, starts, stops] = &later[..] else {
            return;
        };
        let mut times = durations.iter().zip(starts).zip(stops);
        let adds_up = times.all(|((nanos, start), stop)| {
            start.saturating_add(*nanos).abs_diff(*stop) <= ROUNDING_NS
        });
        if adds_up && later.iter().all(|values| values.len() == stops.len()) {
            for (array, values) in arrays.iter_mut().rev().zip(later.iter().rev()) {
                array.extend(values);
            }
        }
    }
}

/// What the `Graph` array says of one workload.
#[derive(Debug, Default)]
pub(super) struct Details {
    pub(super) guid: String,
    pub(super) input: TensorShape,
    pub(super) weights: Option<TensorShape>,
    pub(super) output: TensorShape,
    pub(super) data_type: String,
    /// The vertical and the horizontal stride.
    pub(super) stride: Option<[u32; 2]>,
    pub(super) is_channels_first: bool,
}

/// One profile. After an error, the tree holds everything that was read before the error.
#[derive(Debug, Default)]
pub(super) struct Tree {
    pub(super) root: Event,
    pub(super) graph: Vec<Details>,
}

struct Parser<'a> {
    scanner: &'a mut Scanner,
    graph: &'a mut Vec<Details>,
    nodes: usize,
}

impl Tree {
    /// Reads the members of the profile's JSON object. The scanner must be just past the opening brace.
    pub(super) fn read(&mut self, scanner: &mut Scanner) -> Result<()> {
        Parser {
            scanner,
            graph: &mut self.graph,
            nodes: 0,
        }
        .event(&mut self.root, 0)
    }
}

/// A key's name, and the N of its `_#N`, or 0. Some locales put separators in N.
fn split_key(key: &[u8]) -> (&[u8], u64) {
    match memchr::memmem::rfind(key, b"_#") {
        Some(at) if !key[at..].iter().any(u8::is_ascii_alphabetic) => {
            let digits = key[at..].iter().filter(|byte| byte.is_ascii_digit());
            let digits = String::from_iter(digits.map(|byte| char::from(*byte)));
            (&key[..at], digits.parse().unwrap_or(0))
        }
        _ => (key, 0),
    }
}

/// The numbers in text such as `[1,25,5,64]` or `(2,2)`.
fn numbers(text: &[u8]) -> Vec<u32> {
    let text = String::from_utf8_lossy(text);
    let words = text.split(|c: char| !c.is_ascii_digit());
    words
        .filter_map(|word| word.parse().ok())
        .take(TensorShape::MAX_RANK)
        .collect()
}

impl Parser<'_> {
    fn count_node(&mut self) -> Result<()> {
        self.nodes += 1;
        if self.nodes > MAX_NODES {
            return Err(ScanError::Limit(
                "a profile may have two million events and measurements",
            ));
        }
        Ok(())
    }

    /// Reads an event or a measurement. Both are objects, and the oldest profiles do not tell them apart.
    fn event(&mut self, event: &mut Event, depth: usize) -> Result<()> {
        if depth > MAX_DEPTH {
            return Err(ScanError::Limit("events may be nested 32 deep"));
        }
        let mut unit = b"us".to_vec();
        while let Some(key) = self.scanner.key()? {
            let (name, number) = split_key(&key);
            match (name, self.scanner.peek()?) {
                (b"raw", b'[') => event.durations = self.times()?,
                (b"unit", b'"') => unit = self.scanner.text()?,
                (b"GUID", b'"') => event.guid = Some(clean(&self.scanner.text()?)),
                (b"Graph", b'[') if depth == 0 => self.graph()?,
                // Only `realign` needs stop times. Arm NN prints them last, after any kernel timers.
                (b"Wall clock time (Stop)", _)
                    if event.children.is_empty() && !event.starts.is_empty() =>
                {
                    self.scanner.skip(0)?
                }
                (_, b'{') => self.member(event, name, number, depth)?,
                _ => self.scanner.skip(0)?,
            }
        }

        // A tool that has rewritten the file may have sorted its keys.
        event
            .children
            .sort_by_key(|child| (child.number, child.timer_index()));
        event.realign();
        rescale(&mut event.durations, &unit)
    }

    fn member(&mut self, event: &mut Event, name: &[u8], number: u64, depth: usize) -> Result<()> {
        self.count_node()?;
        self.scanner.is_next(b'{')?;
        let mut member = Event {
            number,
            ..Event::default()
        };
        let result = self.event(&mut member, depth + 1);
        match name {
            b"Wall clock time" => event.durations = member.durations,
            b"Wall clock time (Start)" => event.starts = member.durations,
            b"Wall clock time (Stop)" => event.stops = member.durations,
            _ => {
                // A very long name loses its middle, because its end names the workload.
                let (start, end) = name.split_at(name.len().saturating_sub(100));
                member.name = if name.len() > 1000 {
                    clean(&start[..800]) + ".." + &clean(end)
                } else {
                    clean(name)
                };
                event.children.push(member);
            }
        }
        result
    }

    /// Reads an array of microseconds as nanoseconds. The unit comes later, and `rescale` corrects for any other.
    fn times(&mut self) -> Result<Vec<i64>> {
        self.scanner.is_next(b'[')?;
        let mut times = Vec::new();
        while !self.scanner.is_next(b']')? {
            let nanos = self.scanner.number()? * 1e3;
            if !nanos.is_finite() {
                return Err(ScanError::Expected("a finite number"));
            }
            times.push((nanos + 0.5_f64.copysign(nanos)) as i64);
        }
        times.shrink_to_fit();
        Ok(times)
    }

    fn graph(&mut self) -> Result<()> {
        self.scanner.is_next(b'[')?;
        while self.scanner.is_next(b'{')? {
            self.count_node()?;
            let details = self.details()?;
            self.graph.push(details);
        }
        self.scanner.skip(1)
    }

    fn details(&mut self) -> Result<Details> {
        let mut details = Details::default();
        while let Some(key) = self.scanner.key()? {
            match (key.as_slice(), self.scanner.peek()?) {
                (b"GUID", b'"') => details.guid = clean(&self.scanner.text()?),
                (b"Input 0", b'{') => details.input = self.tensor()?.0,
                (b"Input 1" | b"Weights 0", b'{') => details.weights = Some(self.tensor()?.0),
                (b"Output 0", b'{') => (details.output, details.data_type) = self.tensor()?,
                (b"Stride(X,Y)", b'"') => {
                    if let [across, down] = numbers(&self.scanner.text()?)[..] {
                        details.stride = Some([down, across]);
                    }
                }
                (b"DataLayout", b'"') => {
                    details.is_channels_first = self.scanner.text()? == b"NCHW"
                }
                _ => self.scanner.skip(0)?,
            }
        }
        Ok(details)
    }

    /// Reads a tensor's shape and data type.
    fn tensor(&mut self) -> Result<(TensorShape, String)> {
        self.scanner.is_next(b'{')?;
        let mut shape = TensorShape::default();
        let mut data_type = String::new();
        while let Some(key) = self.scanner.key()? {
            match (key.as_slice(), self.scanner.peek()?) {
                (b"Shape", b'"') => shape = TensorShape(numbers(&self.scanner.text()?)),
                (b"DataType", b'"') => data_type = clean(&self.scanner.text()?),
                _ => self.scanner.skip(0)?,
            }
        }
        Ok((shape, data_type))
    }
}

fn rescale(times: &mut [i64], unit: &[u8]) -> Result<()> {
    let rescaled: fn(i64) -> i64 = match unit {
        b"us" => return Ok(()),
        b"ms" => |time| time.saturating_mul(1000),
        b"ns" => |time| time / 1000,
        _ => return Err(ScanError::Expected("a unit of ms, us or ns")),
    };
    for time in times {
        *time = rescaled(*time);
    }
    Ok(())
}
