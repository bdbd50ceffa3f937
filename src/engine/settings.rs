//! The options that change what is counted: which part of a capture, and with which models and symbols.

use std::path::PathBuf;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Engine, Record};
use crate::model::{Activity, Cost, CountedPart, Fact, NetworkId, Sample, Timestamp};
use crate::store::TargetData;
use crate::wire::tflite::Model;

/// The settings hold for every target. Packets and findings are never left out, whatever the part.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// Only samples, inferences, marks, spans and CPU time in this part reach the store and the taps.
    pub part: CountedPart,
    /// Each network is joined to the first of these that it was made from.
    pub models: Vec<Arc<Model>>,
    /// The models from the recording or from a settings file. They are tried last, and one that fits nothing is no error.
    pub recorded_models: Vec<Arc<Model>>,
    /// Folders to look in for programs, libraries and debug files, before their own paths.
    pub symbols: Vec<PathBuf>,
}

/// A model was given that no network was made from.
#[derive(Debug, thiserror::Error)]
#[error("{model} does not match the capture: {why}")]
pub(crate) struct UnusedModel {
    /// Its index in [`Settings::models`].
    pub(crate) place: usize,
    model: String,
    why: String,
}

/// By each model's index in the settings: `Ok` once it has matched a network, or else why its first match failed.
#[derive(Default)]
pub(super) struct Joins {
    outcomes: FxHashMap<usize, Result<(), String>>,
    /// How many of the models the taps have been given.
    models_told: usize,
}

impl Joins {
    /// Joins a network to its model. If models were given and none fits, returns why not.
    pub(super) fn join(
        &mut self,
        settings: &Settings,
        data: &mut TargetData,
        network: NetworkId,
    ) -> Option<String> {
        let mut reasons = Vec::new();
        for (nth, model) in settings.models.iter().enumerate() {
            let Err(why) = data.profile.join(network, model) else {
                self.outcomes.insert(nth, Ok(()));
                return None;
            };
            reasons.push(format!("{}: {why}", model.name));
            self.outcomes.entry(nth).or_insert(Err(why.to_string()));
        }
        for model in &settings.recorded_models {
            if data.profile.join(network, model).is_ok() {
                break;
            }
        }
        (!reasons.is_empty()).then(|| {
            format!(
                "this network was not made from {}",
                reasons.join("; nor from ")
            )
        })
    }
}

impl Engine {
    pub(super) fn add_recorded_model(&mut self, model: &Arc<Model>) {
        /// Only recordings that were joined can have more than a few.
        const MOST_RECORDED: usize = 16;
        let Settings {
            models,
            recorded_models,
            ..
        } = &mut self.settings;
        if recorded_models.len() < MOST_RECORDED
            && !models.contains(model)
            && !recorded_models.contains(model)
        {
            recorded_models.push(Arc::clone(model));
        }
    }

    /// Gives the taps each model once, so that a recording of this capture holds what the models said.
    pub(super) fn record_models(&mut self) {
        let models = self
            .settings
            .models
            .iter()
            .chain(&self.settings.recorded_models);
        for model in models.skip(self.joins.models_told) {
            self.taps.record(&Record::Model(model));
            self.joins.models_told += 1;
        }
    }

    /// The models that have fitted no network so far.
    pub(crate) fn unused_models(&self) -> impl Iterator<Item = UnusedModel> {
        self.settings
            .models
            .iter()
            .enumerate()
            .filter_map(|(place, model)| {
                let why = match self.joins.outcomes.get(&place) {
                    Some(Ok(())) => return None,
                    Some(Err(why)) => why.clone(),
                    None => "no network that it could be has run".into(),
                };
                Some(UnusedModel {
                    place,
                    model: model.name.clone(),
                    why,
                })
            })
    }

    /// Fails if any model has matched no network.
    pub(crate) fn check_models(&self) -> Result<(), UnusedModel> {
        self.unused_models().next().map_or(Ok(()), Err)
    }
}

/// The part's first and last moment. `time` is the target's origin if it has none yet.
fn bounds(data: &mut TargetData, time: Timestamp) -> (Timestamp, Timestamp) {
    data.part.bounds(*data.origin.get_or_insert(time))
}

fn contains(data: &mut TargetData, time: Timestamp) -> bool {
    let (start, end) = bounds(data, time);
    (start..=end).contains(&time)
}

/// Fills `kept` with the samples that are in the part. A CPU clock's sample stands for the `raw` nanoseconds
/// before its timestamp, so it is reduced to how many of those are in the part.
pub(super) fn keep_samples(data: &mut TargetData, samples: &[Sample], kept: &mut Vec<Sample>) {
    kept.clear();
    for &sample in samples {
        let (start, end) = bounds(data, sample.time);
        if data.target.counters[sample.series.index()]
            .info
            .is_told_at_exit
        {
            continue;
        }
        let time = sample.time.min(end);
        let overlap = time.since(sample.time.plus(sample.raw.saturating_neg()).max(start));
        let is_stretch = sample.raw > 0 && data.target.stats[sample.series.index()].is_clock();
        if is_stretch && overlap > 0 {
            kept.push(Sample {
                time,
                raw: overlap,
                ..sample
            });
        } else if !is_stretch && (start..=end).contains(&sample.time) {
            kept.push(sample);
        }
    }
}

/// The fact cut to the part, or `None` if it lies outside. For an inference, `earlier` is how many
/// inferences of its network came before it, which `--skip` goes by.
pub(super) fn keep_fact<'a>(
    data: &mut TargetData,
    fact: &Fact<'a>,
    earlier: u64,
) -> Option<Fact<'a>> {
    let is_inside = match *fact {
        // An average has no place in time, and already leaves out the warm-up that `--skip` is for.
        Fact::Inference(inference) if data.profile.averages(inference.network).is_some() => true,
        Fact::Inference(inference) => {
            let is_in_time = inference
                .start()
                .map_or(!data.part.has_bounds(), |start| contains(data, start));
            is_in_time && earlier >= data.part.skip
        }
        Fact::Mark(mark) => contains(data, mark.time),
        Fact::Span(span) => contains(data, span.start),
        Fact::Activity(task, since, Activity::Sampled(stack, Cost::Wait(nanos))) => {
            let (start, end) = bounds(data, since);
            let until = since.plus(nanos.try_into().unwrap_or(i64::MAX));
            let (since, until) = (since.max(start), until.min(end));
            let inside = Activity::Sampled(stack, Cost::Wait(until.since(since) as u64));
            return (since < until).then_some(Fact::Activity(task, since, inside));
        }
        Fact::Activity(_, time, Activity::Sampled(..)) => contains(data, time),
        Fact::Activity(task, since, Activity::Ran(until, departure)) => {
            let (start, end) = bounds(data, since);
            let (since, until) = (since.max(start), until.min(end));
            return (since < until).then_some(Fact::Activity(
                task,
                since,
                Activity::Ran(until, departure),
            ));
        }
        Fact::Observed(series, observation) => {
            let observation = observation.map(|time| {
                let (start, end) = bounds(data, time);
                time.min(end).max(start)
            });
            return Some(Fact::Observed(series, observation));
        }
        _ => true,
    };
    is_inside.then_some(*fact)
}
