//! What the command line asks of a gatord, and the first capture that follows from it.

use std::sync::Arc;
use std::time::Duration;

use super::Apc;
use crate::host::Facts;
use crate::model::{Fact, Selection, units};
use crate::wire::apc::xml::{Available, Choice, Rate, UserConfiguration};

/// A file made for other hardware can name hundreds of counters that are not here.
const MOST_NAMED: usize = 50;
const CPU_CLOCK: &str = "PERF_COUNT_SW_CPU_CLOCK";

/// What to do with the gatord that we dial. The default waits for a selection.
#[derive(Clone, Debug, Default)]
pub struct GatordOptions {
    /// Every capture asks for call chains.
    pub(crate) has_stacks: bool,
    /// The capture to start automatically. Absent once it has started, or once the user has made a selection.
    pub(crate) first: Option<FirstCapture>,
}

/// The capture that begins as soon as gatord has listed its counters.
#[derive(Clone, Debug)]
pub(crate) struct FirstCapture {
    pub(crate) period: Duration,
    /// Without one, gatord's own configuration is used.
    pub(crate) file: Option<Arc<UserConfiguration>>,
}

impl Apc {
    pub(crate) fn new(options: GatordOptions) -> Self {
        Self {
            options,
            ..Self::default()
        }
    }

    /// Queues the first capture. If that fails, it is tried again after the next listing.
    pub(super) fn begin(&mut self, first: &FirstCapture, facts: &mut Facts<'_>) {
        let choices = match &first.file {
            Some(file) => self.usable_choices(file, first.period, facts),
            None => {
                let (own, _) = self.sort_out(self.configured.as_deref().unwrap_or_default());
                if !self.options.has_stacks || !stops_timer(&own) {
                    return self.capture(None, first.period);
                }
                Ok(own)
            }
        };

        let configuration = choices.and_then(|choices| {
            self.configuration(choices, first.period)
                .map_err(|refusal| refusal.to_string())
        });
        match configuration {
            Ok(configuration) => self.capture(Some(configuration), first.period),
            Err(why) => self
                .tasks
                .refuse(format!("cannot use the configuration: {why}")),
        }
    }

    /// Splits `choices` into those that the target has, respelled in the target's letter case, and the names of the
    /// others.
    fn sort_out<'a>(&self, choices: &'a [Choice]) -> (Vec<Choice>, Vec<&'a str>) {
        let spellings = self
            .catalog
            .available()
            .map(Available::spellings)
            .unwrap_or_default();
        let mut present = Vec::new();
        let mut lacking = Vec::new();
        for choice in choices {
            match spellings.get(&choice.symbol.to_ascii_lowercase()) {
                Some(symbol) => present.push(Choice {
                    symbol: (*symbol).into(),
                    ..choice.clone()
                }),
                None => lacking.push(choice.symbol.as_str()),
            }
        }
        (present, lacking)
    }

    /// The counters of a `--config` file that the target has. We warn of the others, because gatord would drop them
    /// silently.
    fn usable_choices(
        &self,
        file: &UserConfiguration,
        period: Duration,
        facts: &mut Facts<'_>,
    ) -> Result<Vec<Choice>, String> {
        let (present, lacking) = self.sort_out(&file.choices);
        if !lacking.is_empty() {
            let mut names = units::list(lacking.iter().take(MOST_NAMED));
            if lacking.len() > MOST_NAMED {
                names += &format!(" and {} more", lacking.len() - MOST_NAMED);
            }
            if present.is_empty() {
                return Err(format!("gatord has none of its counters: {names}"));
            }
            facts.tell(Fact::Warning(&format!(
                "left out of --config, since gatord lacks them: {names}"
            )));
        }
        Ok(present
            .into_iter()
            .map(|choice| self.with_count(choice, period))
            .collect())
    }

    /// Changes the choices, if need be, so that call stacks are sampled by CPU time.
    pub(super) fn keep_timer(&self, choices: &mut Vec<Choice>, period: Duration) {
        if self.options.has_stacks {
            let available = self.catalog.available();
            keep_timer(
                choices,
                available.is_some_and(|all| all.has(CPU_CLOCK)),
                period,
            );
        }
    }

    /// If the file gives no sampling `count`, fills in the one that the picker would use for this counter.
    fn with_count(&self, mut choice: Choice, period: Duration) -> Choice {
        let picks = self.catalog.picks_of(std::slice::from_ref(&choice));
        if !choice.is_counted()
            && let Ok([picked]) = self
                .catalog
                .choices(&Selection::new(period, picks))
                .as_deref()
        {
            choice.count = picked.count;
        }
        choice
    }
}

/// Whether gatord would turn off its own timer for stack samples, as it does if any counter has a `count`.
fn stops_timer(choices: &[Choice]) -> bool {
    choices.iter().any(Choice::is_counted)
}

/// Keeps stack samples time-based when gatord's timer would be off, by adding the CPU clock as a counter. If the target
/// has no CPU clock, removes every `count` instead.
fn keep_timer(choices: &mut Vec<Choice>, has_clock: bool, period: Duration) {
    if !stops_timer(choices) {
        return;
    }
    if !has_clock {
        for choice in choices {
            choice.count = None;
        }
        return;
    }

    choices.retain(|choice| choice.symbol != CPU_CLOCK);
    choices.push(Choice {
        symbol: CPU_CLOCK.into(),
        event: None,
        count: Some(Rate::nearest(period).period().as_nanos() as u64),
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    fn choices(counts: &[(&str, Option<u64>)]) -> Vec<Choice> {
        let choice = |&(symbol, count): &(&str, _)| Choice {
            symbol: symbol.into(),
            event: None,
            count,
        };
        counts.iter().map(choice).collect()
    }

    #[test]
    fn a_count_never_leaves_call_stacks_without_a_timer() {
        let kept = |counts, has_clock| {
            let mut choices = choices(counts);
            keep_timer(&mut choices, has_clock, Duration::from_millis(1));
            choices
        };
        let uncounted = [("a", None), ("b", Some(0))];
        let counted = [("faults", Some(16))];
        let with_clock = [(CPU_CLOCK, None), ("faults", Some(16))];
        let timed = choices(&[("faults", Some(16)), (CPU_CLOCK, Some(991_080))]);

        assert_eq!(kept(&uncounted, true), choices(&uncounted));
        assert_eq!(kept(&counted, true), timed);
        assert_eq!(kept(&with_clock, true), timed);
        assert_eq!(kept(&counted, false), choices(&[("faults", None)]));
    }
}
