//! The machine's CPU frequency and temperature, where it has them.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use super::proc;

/// A server has a file for each core, and each read can take a millisecond.
const MOST_FILES: usize = 16;

/// Files of one kind, of which the highest reading counts.
pub(super) struct Sensor(Vec<PathBuf>);

impl Sensor {
    fn of(mut files: Vec<PathBuf>) -> Option<Self> {
        files.retain(|file| proc::number::<i64>(file).is_some());
        files.truncate(MOST_FILES);
        (!files.is_empty()).then_some(Self(files))
    }

    pub(super) fn read(&self) -> Option<i64> {
        self.0.iter().filter_map(proc::number).max()
    }
}

/// The folders in `parent` whose names start with `prefix`, in order.
pub(super) fn folders(parent: &Path, prefix: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(parent).into_iter().flatten().flatten();
    let matching = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix));
    let mut paths = Vec::from_iter(matching.map(|entry| entry.path()));
    paths.sort();
    paths
}

/// A sensor in kHz for each kind of core, slowest first, with that kind's highest frequency.
pub(super) fn frequencies(sys: &Path) -> Vec<(u64, Sensor)> {
    let mut kinds = BTreeMap::<u64, Vec<_>>::new();
    for policy in folders(&sys.join("devices/system/cpu/cpufreq"), "policy") {
        let highest = proc::number(policy.join("cpuinfo_max_freq")).unwrap_or(0);
        kinds
            .entry(highest)
            .or_default()
            .push(policy.join("scaling_cur_freq"));
    }
    let sensors = kinds
        .into_iter()
        .filter_map(|(highest, files)| Some((highest, Sensor::of(files)?)));
    sensors.collect()
}

/// The hottest thermal zone, in thousandths of a degree Celsius.
pub(super) fn temperature(sys: &Path) -> Option<Sensor> {
    let zones = folders(&sys.join("class/thermal"), "thermal_zone");
    Sensor::of(zones.iter().map(|zone| zone.join("temp")).collect())
}
