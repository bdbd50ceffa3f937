//! The registry of panes: the state that each keeps, and the module that has its code.

use std::time::Duration;

use ratatui::layout::Rect;
use rustc_hash::FxHashMap;

use super::choice::Choice;
use super::cursor::{Cursor, PacketCursor};
use super::data::Data;
use super::pane::{Context, Input, Reply, Request, TargetContext};
use super::panes;
use super::panes::charts::Charts;
use super::panes::compare::Changes;
use super::panes::functions::FunctionsState;
use super::panes::inspector::Traffic;
use super::panes::layers::Layers;
use super::panes::log::Log;
use super::panes::picker::Picker;
use super::range::ChosenRange;
use super::screen::{Pane, Screen};
use super::widgets::canvas::Canvas;
use crate::model::{Refusal, TargetId};
use crate::query::Recall;
use crate::script::Pattern;

/// Makes the three entry points from the rows below, each of which gives a pane's module and its state.
/// A target's pane gets a [`TargetContext`], and is not called while there is no target.
macro_rules! panes {
    (target { $($own:ident: $($own_path:ident)::+, $own_state:ident;)+ }
     capture { $($pane:ident: $($path:ident)::+, $($state:ident).+;)+ }) => {
        impl Panes {
            /// Lets a pane scroll and read what the next frame needs. `area` is the inside of its border.
            pub(crate) fn prepare(&mut self, pane: Pane, cx: &Context, area: Rect) {
                match pane {
                    $(Pane::$own => if let Some((state, cx)) = self.current_mut(cx) {
                        $($own_path)::+::prepare(&mut state.$own_state, &cx, area);
                    })+
                    $(Pane::$pane => $($path)::+::prepare(&mut self.$($state).+, cx, area),)+
                }
            }

            pub(crate) fn draw(&self, pane: Pane, cx: &Context, canvas: &mut Canvas<'_>) {
                match (pane, self.current(cx)) {
                    $((Pane::$own, Some((state, cx))) => $($own_path)::+::draw(&state.$own_state, &cx, canvas),)+
                    ($(Pane::$own)|+, None) => canvas.empty(pane.screen().name(), NO_TARGET),
                    $((Pane::$pane, _) => $($path)::+::draw(&self.$($state).+, cx, canvas),)+
                }
            }

            pub(crate) fn handle(&mut self, pane: Pane, cx: &Context, input: Input) -> Reply {
                match pane {
                    $(Pane::$own => match self.current_mut(cx) {
                        Some((state, cx)) => $($own_path)::+::handle(&mut state.$own_state, &cx, input),
                        None => Request::PassOn.reply(),
                    })+
                    $(Pane::$pane => $($path)::+::handle(&mut self.$($state).+, cx, input),)+
                }
            }
        }
    };
}

panes! {
    target {
        Picker: panes::picker, picker;
        Target: panes::target, properties;
        Versions: panes::versions, versions;
        Charts: panes::charts, charts;
        Spans: panes::charts::spans, charts;
        Threads: panes::charts::threads, charts;
        Layers: panes::layers::layer_table, layers;
        Waterfall: panes::layers::waterfall, layers;
        Latency: panes::layers::latency, layers;
        Layer: panes::layers::detail, layers;
        Functions: panes::functions::function_table, functions;
        Calls: panes::functions::calls, functions;
        Flame: panes::functions::flame, functions;
    }
    capture {
        Echo: panes::echo, echo;
        Packets: panes::packets, traffic.list;
        Fields: panes::inspector::fields, traffic;
        Bytes: panes::inspector::bytes, traffic;
        Log: panes::log, log;
        Findings: panes::findings, findings;
        Changes: panes::compare, comparison;
    }
}

const NO_TARGET: &str = "Waiting for a target. Screen <console-screen> says how to connect one.";

/// The state of every pane.
#[derive(Default)]
pub(crate) struct Panes {
    pub(crate) views: FxHashMap<TargetId, TargetView>,
    pub(crate) echo: PacketCursor,
    pub(crate) traffic: Traffic,
    log: Log,
    findings: Cursor,
    /// While this is `None`, the console has no Compare screen.
    pub(crate) comparison: Option<Changes>,
    /// The sampling period that a target's choice starts with.
    pub(crate) period: Duration,
    /// `--select`, for a target that cannot be asked for counters.
    pub(crate) charted: Vec<Pattern>,
}

/// What the console remembers of one target.
#[derive(Default)]
pub(crate) struct TargetView {
    pub(crate) choice: Choice,
    pub(crate) range: ChosenRange,
    pub(crate) panes: TargetPanes,
}

/// The state of the panes that show one target.
#[derive(Default)]
pub(crate) struct TargetPanes {
    pub(crate) picker: Picker,
    pub(crate) charts: Charts,
    pub(crate) layers: Layers,
    pub(crate) functions: FunctionsState,
    properties: Cursor,
    versions: Cursor,
}

impl Panes {
    /// The current target's view, which is first made or brought up to date.
    pub(crate) fn view(&mut self, data: &Data) -> Result<&mut TargetView, Refusal> {
        let target = data.target().ok_or(Refusal::NoTarget)?;
        let view = self.views.entry(target.id).or_insert_with(|| TargetView {
            choice: Choice::new(self.period),
            ..TargetView::default()
        });

        view.choice.follow(target, &self.charted);
        view.panes.picker.follow(target, &view.choice);
        Ok(view)
    }

    /// The current target's panes, with their context.
    pub(crate) fn current<'a>(
        &'a self,
        cx: &'a Context,
    ) -> Option<(&'a TargetPanes, TargetContext<'a>)> {
        let view = self.views.get(&cx.data.target()?.id)?;
        Some((&view.panes, cx.of_target(&view.choice, &view.range)?))
    }

    pub(crate) fn current_mut<'a>(
        &'a mut self,
        cx: &'a Context,
    ) -> Option<(&'a mut TargetPanes, TargetContext<'a>)> {
        let view = self.view(&cx.data).ok()?;
        Some((&mut view.panes, cx.of_target(&view.choice, &view.range)?))
    }

    /// Updates what the current screen's panes share, which the layout depends on.
    pub(crate) fn refresh(&mut self, cx: &Context) {
        match (cx.focus.screen(), self.current_mut(cx)) {
            (Screen::Charts, Some((panes, cx))) => panes.charts.refresh(&cx),
            (Screen::Layers, Some((panes, cx))) => panes.layers.refresh(&cx),
            (Screen::Functions, Some((panes, cx))) => panes.functions.refresh(&cx),
            _ => {}
        }
    }

    /// The replay of stored packets that the last frame was waiting for. Only one runs at a time.
    pub(crate) fn wanted_replay(&self, cx: &Context) -> Option<Recall> {
        let (panes, cx) = self.current(cx)?;
        let range = cx.range.wanted();
        match cx.console.focus.screen() {
            Screen::Charts if panes.charts.totals.is_empty() => panes.charts.wanted.clone(),
            Screen::Charts => panes.charts.wanted.clone().or(range),
            Screen::Layers => range.or(panes.layers.inference.wanted.clone()),
            Screen::Functions => range,
            _ => None,
        }
    }
}
