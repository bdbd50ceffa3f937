//! The report as JSON. Scripts rely on these field names.

use serde::Serialize;

use super::activity_data::Activity;
use super::networks_data::Networks;
use crate::model::{
    Class, CounterId, CounterInfo, Credentials, PacketNo, Protocol, Selection, TargetId, Timestamp,
    units,
};
use crate::query::cores::{AcrossCores, across_cores};
use crate::query::functions::Functions;
use crate::store::{OtherSource, Stats, Target, TargetData};

#[derive(Serialize)]
pub(crate) struct Connection<'a> {
    target: TargetId,
    #[serde(flatten)]
    introduction: Introduction<'a>,
    packets_in: u64,
    packets_out: u64,
    bytes: u64,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    other_sources: &'a [OtherSource],
    #[serde(flatten)]
    selections: Selections,
    counters: Vec<CounterRow<'a>>,
    counters_across_cores: Vec<CoresRow<'a>>,
    inferences: u64,
    #[serde(flatten)]
    networks: Networks,
    #[serde(flatten)]
    activity: Activity,
    findings: Vec<Finding<'a>>,
}

#[derive(Serialize)]
pub(crate) struct Introduction<'a> {
    protocol: Protocol,
    process: Option<&'a str>,
    pid: Option<u32>,
    address: &'a str,
    peer: Option<Credentials>,
    metadata: serde_json::Map<String, serde_json::Value>,
    packet_kinds: Vec<PacketKind<'a>>,
}

#[derive(Serialize)]
struct PacketKind<'a> {
    name: &'a str,
    family: Option<u8>,
    id: Option<u16>,
    version: Option<&'a str>,
    packets_in: u64,
    packets_out: u64,
}

#[derive(Serialize)]
pub(crate) struct Selections {
    asked: Option<Selected>,
    granted: Option<Selected>,
}

#[derive(Serialize)]
struct Selected {
    period_ns: u64,
    ids: Vec<CounterId>,
}

#[derive(Serialize)]
pub(crate) struct CounterRow<'a> {
    id: CounterId,
    core: Option<u32>,
    #[serde(flatten)]
    info: &'a CounterInfo,
    #[serde(flatten)]
    values: Option<Values>,
}

#[derive(Serialize)]
struct CoresRow<'a> {
    id: CounterId,
    name: &'a str,
    cores: usize,
    raw_sum: i128,
    total: f64,
    rate_per_s: Option<f64>,
}

impl<'a> CoresRow<'a> {
    fn of(sum: &AcrossCores<'a>) -> Self {
        let info = &sum.counter.info;
        let scale = |raw| units::scale(raw, info.multiplier);
        Self {
            id: sum.counter.id,
            name: &info.name,
            cores: sum.cores,
            raw_sum: sum.sum,
            total: scale(sum.sum as f64),
            rate_per_s: sum.rate.map(scale),
        }
    }
}

#[derive(Default, Serialize)]
struct Values {
    samples: u64,
    raw_sum: i128,
    raw_min: Option<i64>,
    raw_max: Option<i64>,
    /// Time and raw value.
    first: Option<(Timestamp, i64)>,
    last: Option<(Timestamp, i64)>,
    /// With the multiplier: the first two for a delta, the third for a level.
    total: Option<f64>,
    rate_per_s: Option<f64>,
    mean: Option<f64>,
}

#[derive(Serialize)]
struct Finding<'a> {
    kind: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    network: Option<&'a str>,
    packet: Option<PacketNo>,
    message: &'a str,
    count: u64,
}

impl<'a> Connection<'a> {
    pub(crate) fn of(target_data: &'a TargetData, top: usize) -> Self {
        let target = &target_data.target;
        let functions = Functions::of(target_data);
        let findings = target.findings.iter().map(|f| Finding {
            kind: f.kind.name(),
            network: f
                .network
                .map(|network| target_data.profile.network_name(network)),
            packet: f.packet,
            message: &f.message,
            count: f.count,
        });

        Self {
            target: target.id,
            introduction: Introduction::of(target),
            packets_in: target.packets_in,
            packets_out: target.packets_out,
            bytes: target.bytes,
            other_sources: &target.other_sources,
            selections: Selections::of(target),
            counters: counter_rows(target, true),
            counters_across_cores: across_cores(target).iter().map(CoresRow::of).collect(),
            inferences: target.inferences,
            networks: Networks::of(&target_data.profile, &functions, top),
            activity: Activity::of(target_data, &functions, top),
            findings: findings.collect(),
        }
    }
}

impl<'a> Introduction<'a> {
    pub(crate) fn of(target: &'a Target) -> Self {
        let properties = target
            .identity
            .iter()
            .flat_map(|identity| &identity.properties);
        let kinds = target.kinds.iter().map(|row| PacketKind {
            name: row.kind.name,
            family: row.kind.family,
            id: row.kind.id,
            version: row.version.as_deref(),
            packets_in: row.count_in,
            packets_out: row.count_out,
        });

        Self {
            protocol: target.protocol,
            process: target
                .identity
                .as_ref()
                .map(|identity| identity.process.as_str()),
            pid: target.pid(),
            address: &target.connection.address,
            peer: target.connection.credentials,
            metadata: properties
                .map(|(name, value)| (name.replace(' ', "_"), value.as_str().into()))
                .collect(),
            packet_kinds: kinds.collect(),
        }
    }
}

impl Selections {
    pub(crate) fn of(target: &Target) -> Self {
        let selected = |s: &Selection| Selected {
            period_ns: s.period.as_nanos() as u64,
            ids: s.ids().collect(),
        };
        Self {
            asked: target.asked.as_ref().map(selected),
            granted: target.granted.as_ref().map(selected),
        }
    }
}

impl Values {
    fn of(info: &CounterInfo, stats: &Stats) -> Self {
        let scale = |raw| units::scale(raw, info.multiplier);
        let mut values = Self {
            samples: stats.count,
            raw_sum: stats.sum,
            ..Self::default()
        };

        if stats.count > 0 {
            values.raw_min = Some(stats.min);
            values.raw_max = Some(stats.max);
            values.first = Some(stats.first);
            values.last = Some(stats.last);
        }
        match info.class {
            Class::Delta => {
                values.total = Some(scale(stats.sum as f64));
                values.rate_per_s = stats.mean_rate().map(scale);
            }
            Class::Absolute => values.mean = stats.mean().map(scale),
            Class::Activity => {}
        }
        values
    }
}

pub(crate) fn counter_rows(target: &Target, with_values: bool) -> Vec<CounterRow<'_>> {
    let rows = target.in_order().map(|(_, counter, stats)| CounterRow {
        id: counter.id,
        core: counter.core,
        info: &counter.info,
        values: if with_values {
            Some(Values::of(&counter.info, stats))
        } else {
            None
        },
    });
    rows.collect()
}
