//! The small text files of `/proc` and `/sys`. Any of them can be missing, and a process's vanish when it ends.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::str::FromStr;

/// A thread's name need not be UTF-8, so invalid bytes are replaced.
pub(crate) fn read(path: impl AsRef<Path>) -> Option<String> {
    Some(String::from_utf8_lossy(&fs::read(path).ok()?).into_owned())
}

/// A file of a process that is read again and again. Opening it costs more than reading it, so it can stay open.
pub(super) struct Reread {
    path: String,
    file: Option<File>,
}

impl Reread {
    pub(super) fn new(path: String, stays_open: bool) -> Self {
        let file = stays_open.then(|| File::open(&path).ok()).flatten();
        Self { path, file }
    }

    pub(super) fn read(&self) -> Option<String> {
        let Some(file) = &self.file else {
            return read(&self.path);
        };
        // A read of these files is short only at their end, so a short one saves asking again.
        let (mut text, mut piece) = (Vec::new(), [0; 2048]);
        loop {
            let len = file.read_at(&mut piece, text.len() as u64).ok()?;
            text.extend_from_slice(&piece[..len]);
            if len < piece.len() {
                return Some(String::from_utf8_lossy(&text).into_owned());
            }
        }
    }
}

/// The one number that a file holds.
pub(super) fn number<T: FromStr>(path: impl AsRef<Path>) -> Option<T> {
    read(path)?.trim().parse().ok()
}

/// What follows `name` and a colon on a line of `text`.
pub(crate) fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let value = |line: &'a str| line.strip_prefix(name)?.trim_start().strip_prefix(':');
    text.lines().find_map(value).map(str::trim)
}

/// The number that starts a [`field`].
pub(super) fn count(text: &str, name: &str) -> Option<u64> {
    field(text, name)?.split(' ').next()?.parse().ok()
}

/// The numbers that name a folder's entries, such as the threads in `/proc/PID/task`.
pub(crate) fn numbered(folder: impl AsRef<Path>) -> impl Iterator<Item = u32> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// The parts of `/proc/PID/stat` that we use. Times are in clock ticks.
pub(crate) struct Stat {
    pub(crate) name: String,
    /// `R` for running or ready to, and `Z` for a zombie.
    pub(crate) state: char,
    pub(crate) parent: u32,
    pub(crate) session: u32,
    pub(crate) faults: u64,
    /// Of the children that it has reaped.
    pub(crate) children_faults: u64,
    pub(crate) children_ticks: u64,
    pub(crate) threads: u64,
    /// When the process started, counted from boot. It tells apart two processes that had one pid.
    pub(crate) started: u64,
}

impl Stat {
    /// `folder` is a process's or a thread's.
    pub(crate) fn read(folder: &str) -> Option<Self> {
        Self::parse(&read(format!("{folder}/stat"))?)
    }

    pub(super) fn parse(text: &str) -> Option<Self> {
        // The name is in parentheses, and can itself hold any character.
        let (name, rest) = text.split_once('(')?.1.rsplit_once(") ")?;
        let fields = Vec::from_iter(rest.split(' '));
        // proc(5) numbers the fields from 1, and the state is its third.
        let at = |number: usize| fields.get(number - 3)?.parse::<u64>().ok();
        Some(Self {
            name: name.into(),
            state: rest.chars().next()?,
            parent: at(4)? as u32,
            session: at(6).unwrap_or(0) as u32,
            faults: at(10)? + at(12)?,
            children_faults: at(11)? + at(13)?,
            children_ticks: at(16)? + at(17)?,
            threads: at(20)?,
            started: at(22)?,
        })
    }

    /// A process whose main thread has ended is a zombie too, while its other threads run on.
    pub(crate) fn has_ended(&self) -> bool {
        matches!(self.state, 'Z' | 'X') && self.threads <= 1
    }
}

/// The length of the clock tick in which `/proc` counts.
pub(super) fn tick_ns() -> u64 {
    let ticks = nix::unistd::sysconf(nix::unistd::SysconfVar::CLK_TCK);
    1_000_000_000 / ticks.ok().flatten().unwrap_or(100).max(1) as u64
}

/// The cores in a list such as `0-3,6`.
pub(super) fn cores_in(list: &str) -> Vec<u32> {
    let range = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        Some(first.parse().ok()?..=last.parse().ok()?)
    };
    list.trim().split(',').filter_map(range).flatten().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_pose_as_other_fields() {
        let stat =
            Stat::parse("12 (a) Z 1 1 1 (b) S 7 12 5 0 -1 0 90 40 1 2 0 0 3 4 20 0 6 0 777 0")
                .unwrap();
        assert_eq!(
            (stat.name.as_str(), stat.state, stat.parent, stat.session),
            ("a) Z 1 1 1 (b", 'S', 7, 5)
        );
        assert_eq!(
            [
                stat.faults,
                stat.children_faults,
                stat.children_ticks,
                stat.threads,
                stat.started
            ],
            [91, 42, 7, 6, 777]
        );
    }

    #[test]
    fn a_list_of_cores_has_ranges_and_single_ones() {
        assert_eq!(cores_in("0-2,6\n"), [0, 1, 2, 6]);
    }
}
