//! One cell of a sweep: a campaign, measured for comparison with others on the same seeds.

use super::run::Watching;
use super::{Judging, Tally, in_order};
use crate::checks::Invariant;
use crate::measure::{ServiceMeasures, Spread};
use crate::model::Model;
use crate::random::Digest;
use crate::scenario::Scenario;
use serde::Serialize;
use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::ops::{ControlFlow, RangeInclusive};

/// The normal quantile for 95% confidence.
const Z: f64 = 1.959_964;

/// A share of runs, with its 95% Wilson interval, which stays sound at 0 and at 1.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Rate {
    pub runs: u64,
    pub share: f64,
    pub low: f64,
    pub high: f64,
}

impl Rate {
    pub fn new(runs: u64, out_of: u64) -> Rate {
        let total = out_of.max(1) as f64;
        let share = runs as f64 / total;
        let centre = share + Z * Z / (2.0 * total);
        let margin = Z * (share * (1.0 - share) / total + Z * Z / (4.0 * total * total)).sqrt();
        let scale = 1.0 + Z * Z / total;
        let low = if runs == 0 { 0.0 } else { (centre - margin) / scale };
        let high = if runs == out_of { 1.0 } else { (centre + margin) / scale };
        Rate { runs, share, low, high }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct SweepCell {
    /// One for each key that varies, as typed.
    pub values: Vec<String>,
    pub runs: u64,
    pub digest: Digest,
    /// The runs that broke any invariant, expected or not.
    pub failing: Rate,
    /// Only the invariants that some run broke.
    pub violations: BTreeMap<Invariant, Rate>,
    /// The share of writes that were acknowledged, if any was attempted.
    pub availability: Option<f64>,
    pub writes_lost: u64,
    #[serde(flatten)]
    pub service: ServiceMeasures,
    /// Over all links.
    #[serde(rename = "lag_seconds")]
    pub lag: Spread,
}

impl SweepCell {
    pub fn rate(&self, invariant: Invariant) -> Rate {
        self.violations.get(&invariant).copied().unwrap_or_else(|| Rate::new(0, self.runs))
    }
}

impl<M: Model> Scenario<M> {
    /// Runs `seeds` and measures them as the cell for `values`. `tick` is called after each run, and can end it.
    pub fn measure(
        &self,
        values: Vec<String>,
        seeds: RangeInclusive<u64>,
        jobs: NonZeroUsize,
        mut tick: impl FnMut() -> ControlFlow<()>,
    ) -> SweepCell {
        let mut tally = Tally::new(self, Judging::Campaign);
        let (mut failing, mut service, mut lag) = (0, ServiceMeasures::default(), Spread::default());
        let _ = in_order(
            seeds,
            jobs,
            |seed| self.play(seed, Watching::Service).0,
            |run| {
                tally.add(&run);
                failing += u64::from(!run.violations.is_empty());
                run.service.iter().for_each(|measured| service.add(measured));
                run.links.iter().for_each(|link| lag.add(&link.lag));
                tick()
            },
        );
        let summary = tally.finish(|_| String::new());
        let (runs, writes) = (summary.runs, summary.writes);
        SweepCell {
            values,
            runs,
            digest: summary.digest,
            failing: Rate::new(failing, runs),
            violations: summary
                .violations
                .iter()
                .map(|breach| (breach.invariant, Rate::new(breach.runs, runs)))
                .collect(),
            availability: (writes.attempted > 0)
                .then(|| writes.acknowledged as f64 / writes.attempted as f64),
            writes_lost: writes.lost,
            service,
            lag,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Rate;

    #[test]
    fn intervals_are_wilsons() {
        for (runs, out_of, bounds) in
            [(20, 20, "0.8389 1.0000"), (0, 20, "0.0000 0.1611"), (81, 263, "0.2553 0.3662")]
        {
            let Rate { low, high, .. } = Rate::new(runs, out_of);
            assert_eq!(format!("{low:.4} {high:.4}"), bounds);
        }
    }
}
