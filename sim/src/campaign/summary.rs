//! Many runs added up, and the scenario's verdict.

use super::causes::CauseGroup;
use super::run::{Run, Writes};
use super::totals::{Counts, Failures, Totals};
use crate::checks::Invariant;
use crate::measure::{LinkMeasures, ReadMeasures};
use crate::model::Model;
use crate::operation::Key;
use crate::random::Digest;
use crate::scenario::Scenario;
use crate::script::Workload;
use crate::story::StoryLine;
use serde::Serialize;
use std::borrow::Cow;
use std::collections::BTreeMap;

/// Whether a scenario passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Pass,
    Fail,
}

/// What the scenario's `[check]` says of a violation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Standing {
    Unexpected,
    Expected,
    Tolerated,
}

/// A campaign is held to the scenario's campaign-wide conditions. One run alone is not, and fails
/// on any violation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Judging {
    Campaign,
    OneRun,
    /// Some of a campaign's seeds, which fail only on an unexpected violation.
    Part,
}

/// The runs that broke one invariant.
#[derive(Clone, Debug, Serialize)]
pub struct Breach {
    pub invariant: Invariant,
    pub standing: Standing,
    pub runs: u64,
    pub first_seed: u64,
    /// What went wrong on the first seed.
    pub detail: String,
    pub replay: String,
    /// How it happened on the first seed. [`Scenario::explain`] fills in this and `causes`.
    pub story: Vec<StoryLine>,
    /// The lowest failing seeds, grouped by cause, commonest first.
    pub causes: Vec<CauseGroup>,
    /// Those seeds, each with the key that its violation is about.
    #[serde(skip)]
    pub(super) sample: BTreeMap<u64, Option<Key>>,
}

/// A campaign's results, as the JSON has them.
#[derive(Clone, Debug, Serialize)]
pub struct Summary {
    pub name: String,
    pub title: String,
    pub verdict: Verdict,
    pub runs: u64,
    /// The first and the last.
    pub seeds: Option<(u64, u64)>,
    /// The runs in which guided search thinned the load.
    pub thinned_runs: u64,
    pub messages: u64,
    /// The part of `messages` that flows even when nothing is happening.
    pub heartbeats: u64,
    pub simulated_seconds: f64,
    pub digest: Digest,
    pub faults: u64,
    pub writes: Writes,
    pub violations: Vec<Breach>,
    /// Reasons to fail other than violations.
    pub unmet: Vec<String>,
    /// Runs whose script ended early, because a step gave up waiting.
    pub scripts_cut_short: u64,
    pub moments: Counts,
    /// By kind of fault, how many struck a node in each protocol state.
    pub struck: BTreeMap<Cow<'static, str>, Counts>,
    pub links: Vec<LinkMeasures>,
    pub reads: Vec<ReadMeasures>,
}

impl<M: Model> Scenario<M> {
    pub(crate) fn standing(&self, invariant: Invariant) -> Standing {
        let checks = &self.first_plan.checks;
        match invariant {
            _ if checks.expect_violation.contains(&invariant) => Standing::Expected,
            _ if checks.tolerate.contains(&invariant) => Standing::Tolerated,
            _ => Standing::Unexpected,
        }
    }
}

/// Adds up runs in constant memory. The order in which they are added makes no difference.
pub struct Tally<'a, M> {
    scenario: &'a Scenario<M>,
    judging: Judging,
    totals: Totals,
}

impl<'a, M: Model> Tally<'a, M> {
    pub fn new(scenario: &'a Scenario<M>, judging: Judging) -> Self {
        Tally { scenario, judging, totals: Totals::default() }
    }

    pub fn add(&mut self, run: &Run) {
        self.add_totals(Totals::of(run));
    }

    /// Adds another tally's runs, which must be of the same scenario.
    pub fn add_totals(&mut self, totals: Totals) {
        self.totals.add(totals);
    }

    pub fn totals(&self) -> &Totals {
        &self.totals
    }

    /// Whether a violation so far fails the scenario, whatever the remaining runs do.
    pub fn has_failed(&self) -> bool {
        let is_unexpected = |&invariant| self.scenario.standing(invariant) == Standing::Unexpected;
        self.totals
            .failures
            .keys()
            .any(|invariant| self.judging == Judging::OneRun || is_unexpected(invariant))
    }

    /// `replay` gives the command that replays a seed.
    pub fn finish(self, replay: impl Fn(u64) -> String) -> Summary {
        let unmet = self.unmet();
        let verdict = if self.has_failed() || !unmet.is_empty() { Verdict::Fail } else { Verdict::Pass };
        let Tally { scenario, totals, .. } = self;
        let violations = totals.failures.into_iter().filter_map(|(invariant, Failures { runs, sample })| {
            let (standing, (&first_seed, (detail, _))) =
                (scenario.standing(invariant), sample.first_key_value()?);
            // A campaign that passes is not worth running twice.
            let wanted = if standing == Standing::Unexpected { sample.len() } else { 1 };
            Some(Breach {
                invariant,
                standing,
                runs,
                first_seed,
                detail: detail.clone(),
                replay: replay(first_seed),
                story: Vec::new(),
                causes: Vec::new(),
                sample: sample.iter().take(wanted).map(|(&seed, &(_, key))| (seed, key)).collect(),
            })
        });
        Summary {
            name: scenario.name().to_owned(),
            title: scenario.title().to_owned(),
            verdict,
            runs: totals.runs,
            seeds: totals.seeds,
            thinned_runs: totals.thinned_runs,
            messages: totals.traffic.messages,
            heartbeats: totals.traffic.heartbeats,
            simulated_seconds: totals.simulated.as_secs_f64(),
            digest: Digest(totals.digest),
            faults: totals.faults,
            writes: totals.writes,
            violations: violations.collect(),
            unmet,
            scripts_cut_short: totals.scripts_cut_short,
            moments: totals.moments,
            struck: totals.struck,
            links: totals.links,
            reads: totals.reads,
        }
    }

    fn unmet(&self) -> Vec<String> {
        let (plan, totals) = (&self.scenario.first_plan, &self.totals);
        let mut unmet = Vec::new();
        if self.judging == Judging::Part {
            return unmet;
        }
        if let Some(step) = plan.script.steps.get(totals.steps_fired) {
            unmet.push(format!("{} fired in no run", step.label));
        }
        let workloads = &plan.script.workloads;
        for index in (0..workloads.len()).filter(|index| totals.load.issuers & 1 << index == 0) {
            unmet.push(format!("workload {} issued no operation in any run", index + 1));
        }
        let is_load_served = if workloads.iter().any(Workload::writes) {
            totals.load.has_written
        } else {
            totals.load.has_read
        };
        if !workloads.is_empty() && !is_load_served {
            unmet.push("no workload operation was acknowledged".to_owned());
        }
        if self.scenario.hosting.has_client() && !totals.load.is_client_served {
            unmet.push("none of the client's operations succeeded".to_owned());
        }
        if self.judging == Judging::OneRun {
            return unmet;
        }
        if plan.script.chaos.is_some() && !totals.load.has_chaos_struck {
            let hint = if plan.script.duration.is_none() { "; give the scenario a `duration`" } else { "" };
            unmet.push(format!("chaos injected no fault in any run{hint}"));
        }
        let has_crossed = totals.links.iter().any(|link| link.lag.count() + link.never_arrived > 0);
        for (invariant, has_subject, lack) in [
            (Invariant::NoStaleRead, totals.load.has_tried_read, "nothing was read"),
            (Invariant::SingleLeader, totals.writes.attempted > 0, "nothing was written"),
            (Invariant::SitesConverge, has_crossed, "no write was due to cross a link"),
            (Invariant::MaxLag, has_crossed, "no write was due to cross a link"),
        ] {
            let is_asked_for = plan.checks.also.contains(&invariant)
                || (invariant == Invariant::MaxLag && plan.checks.max_lag.is_some());
            if is_asked_for && !has_subject {
                unmet.push(format!("`{invariant}` had nothing to judge: {lack} in any run"));
            }
        }
        for moment in plan
            .checks
            .reach
            .iter()
            .filter(|moment| totals.moments.get(**moment).is_none_or(|&count| count == 0))
        {
            unmet.push(format!("no run reached `{moment}`"));
        }
        for expected in &plan.checks.expect_violation {
            if !totals.failures.contains_key(expected) {
                unmet.push(format!("no run broke `{expected}`, which the scenario expects"));
            }
        }
        let Writes { attempted, acknowledged, .. } = totals.writes;
        let fraction = acknowledged as f64 / attempted.max(1) as f64;
        if let Some(least) = plan.checks.min_acknowledged.filter(|&least| fraction < least) {
            unmet.push(format!(
                "{acknowledged} of {attempted} writes were acknowledged, below the minimum of {least}"
            ));
        }
        unmet
    }
}
