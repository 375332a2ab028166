//! Runs added up. Sums of sums are exact, so it does not matter how the seeds were shared out.

use super::causes::SAMPLE_SIZE;
use super::run::{LoadSeen, Run, Writes};
use crate::checks::Invariant;
use crate::measure::{LinkMeasures, ReadMeasures};
use crate::operation::Key;
use crate::time::Span;
use crate::world::Traffic;
use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::collections::BTreeMap;

pub(super) type Counts = BTreeMap<Cow<'static, str>, u64>;

/// What a [`Tally`](super::Tally) holds, in a form that can be sent to another machine.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Totals {
    pub(super) runs: u64,
    pub(super) thinned_runs: u64,
    /// The lowest and the highest.
    pub(super) seeds: Option<(u64, u64)>,
    pub(super) traffic: Traffic,
    pub(super) simulated: Span,
    pub(super) digest: u64,
    pub(super) faults: u64,
    pub(super) writes: Writes,
    pub(super) load: LoadSeen,
    pub(super) steps_fired: usize,
    pub(super) scripts_cut_short: u64,
    pub(super) moments: Counts,
    pub(super) struck: BTreeMap<Cow<'static, str>, Counts>,
    pub(super) links: Vec<LinkMeasures>,
    pub(super) reads: Vec<ReadMeasures>,
    pub(super) failures: BTreeMap<Invariant, Failures>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Failures {
    pub runs: u64,
    /// The lowest seeds, each with what went wrong and the key that it is about.
    pub sample: BTreeMap<u64, (String, Option<Key>)>,
}

impl Totals {
    pub(super) fn of(run: &Run) -> Totals {
        let mut struck = BTreeMap::<_, Counts>::new();
        for &(kind, state) in &run.struck {
            *struck.entry(kind.into()).or_default().entry(state.into()).or_default() += 1;
        }
        let failures = run.violations.iter().map(|violation| {
            let sample = [(run.seed, (violation.detail.clone(), violation.key))].into();
            (violation.invariant, Failures { runs: 1, sample })
        });
        Totals {
            runs: 1,
            thinned_runs: run.is_thinned.into(),
            seeds: Some((run.seed, run.seed)),
            traffic: run.traffic,
            simulated: run.simulated,
            digest: run.digest.0,
            faults: run.faults,
            writes: run.writes,
            load: run.load,
            steps_fired: run.steps_fired,
            scripts_cut_short: run.is_cut_short.into(),
            moments: run.moments.iter().map(|&(moment, count)| (moment.into(), count)).collect(),
            struck,
            links: run.links.clone(),
            reads: run.reads.clone(),
            failures: failures.collect(),
        }
    }

    pub fn runs(&self) -> u64 {
        self.runs
    }

    pub(super) fn add(&mut self, other: Totals) {
        self.runs += other.runs;
        self.thinned_runs += other.thinned_runs;
        self.seeds = self
            .seeds
            .into_iter()
            .chain(other.seeds)
            .reduce(|one, other| (one.0.min(other.0), one.1.max(other.1)));
        self.traffic.messages += other.traffic.messages;
        self.traffic.heartbeats += other.traffic.heartbeats;
        self.simulated = self.simulated + other.simulated;
        self.digest = self.digest.wrapping_add(other.digest);
        self.faults += other.faults;
        self.writes.attempted += other.writes.attempted;
        self.writes.acknowledged += other.writes.acknowledged;
        self.writes.lost += other.writes.lost;
        self.load.issuers |= other.load.issuers;
        self.load.has_read |= other.load.has_read;
        self.load.has_written |= other.load.has_written;
        self.load.is_client_served |= other.load.is_client_served;
        self.load.has_tried_read |= other.load.has_tried_read;
        self.load.has_chaos_struck |= other.load.has_chaos_struck;
        self.steps_fired = self.steps_fired.max(other.steps_fired);
        self.scripts_cut_short += other.scripts_cut_short;
        add_counts(&mut self.moments, other.moments);
        for (kind, states) in other.struck {
            add_counts(self.struck.entry(kind).or_default(), states);
        }
        add_each(&mut self.links, &other.links, LinkMeasures::add);
        add_each(&mut self.reads, &other.reads, ReadMeasures::add);
        for (invariant, more) in other.failures {
            let failures = self.failures.entry(invariant).or_default();
            failures.runs += more.runs;
            failures.sample.extend(more.sample);
            while failures.sample.len() > SAMPLE_SIZE {
                failures.sample.pop_last();
            }
        }
    }
}

fn add_counts(totals: &mut Counts, parts: Counts) {
    parts.into_iter().for_each(|(name, count)| *totals.entry(name).or_default() += count);
}

fn add_each<T: Clone>(totals: &mut Vec<T>, parts: &[T], add: fn(&mut T, &T)) {
    totals.iter_mut().zip(parts).for_each(|(total, part)| add(total, part));
    totals.extend(parts.iter().skip(totals.len()).cloned());
}
