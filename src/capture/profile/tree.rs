//! A JSON profile's events, as a tree.

use super::scanner::{Result, ScanError, Scanner};
use crate::model::Shape;
use crate::model::text::clean;

/// Real profiles are five deep.
const MAX_DEPTH: usize = 32;
/// Of events and their measurements, in one profile.
const MAX_NODES: usize = 1 << 21;

/// Something that was timed, once in each inference. All times are in nanoseconds.
#[derive(Debug, Default)]
pub(super) struct Event {
    /// Without its `_#N`.
    pub(super) name: String,
    number: u64,
    pub(super) guid: Option<String>,
    pub(super) durations: Vec<i64>,
    /// Empty in the oldest form.
    pub(super) starts: Vec<i64>,
    /// Kernels' timers are among them.
    pub(super) children: Vec<Event>,
}

/// What the `Graph` array says of one workload.
#[derive(Debug, Default)]
pub(super) struct Details {
    pub(super) guid: String,
    pub(super) input: Shape,
    pub(super) weights: Option<Shape>,
    pub(super) output: Shape,
    pub(super) data_type: String,
    /// Down and across.
    pub(super) stride: Option<[u32; 2]>,
    pub(super) is_channels_first: bool,
}

/// One profile. After an error it holds all that came before.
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
    /// Reads the members of the profile's object, whose brace has been taken.
    pub(super) fn read(&mut self, scanner: &mut Scanner) -> Result<()> {
        Parser {
            scanner,
            graph: &mut self.graph,
            nodes: 0,
        }
        .event(&mut self.root, 0)
    }
}

/// A key's name, and the N of its `_#N`, or 0.
fn split_key(key: &[u8]) -> (&[u8], u64) {
    let digits = key
        .iter()
        .rev()
        .take_while(|byte| byte.is_ascii_digit())
        .count();
    let (start, digits) = key.split_at(key.len() - digits);
    match start.strip_suffix(b"_#") {
        Some(name) => (name, String::from_utf8_lossy(digits).parse().unwrap_or(0)),
        None => (key, 0),
    }
}

/// The numbers in text such as `[1,25,5,64]` or `(2,2)`.
fn numbers(text: &[u8]) -> Vec<u32> {
    let text = String::from_utf8_lossy(text);
    let words = text.split(|c: char| !c.is_ascii_digit());
    words
        .filter_map(|word| word.parse().ok())
        .take(Shape::MAX_RANK)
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

    /// An event and a measurement have the same form, and in the oldest profiles they are one.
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
                (b"Wall clock time (Stop)", _) => self.scanner.skip(0)?,
                (_, b'{') => self.member(event, name, number, depth)?,
                _ => self.scanner.skip(0)?,
            }
        }

        // A tool that has rewritten the file may have sorted its keys.
        event.children.sort_by_key(|child| child.number);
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
            _ => {
                // A long name is cut, but its end says which workload it is.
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

    /// An array of microseconds, which is every timer's unit unless it then says otherwise.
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

    /// Its shape and data type.
    fn tensor(&mut self) -> Result<(Shape, String)> {
        self.scanner.is_next(b'{')?;
        let mut shape = Shape::default();
        let mut data_type = String::new();
        while let Some(key) = self.scanner.key()? {
            match (key.as_slice(), self.scanner.peek()?) {
                (b"Shape", b'"') => shape = Shape(numbers(&self.scanner.text()?)),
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
