//! Running failing seeds again, to tell their stories and group them by cause.

use super::{Run, Summary, in_order};
use crate::model::Model;
use crate::operation::Key;
use crate::scenario::Scenario;
use crate::story::{Story, Trace};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::ops::ControlFlow;

/// How many of an invariant's failing seeds are grouped. It bounds both the time and the memory.
pub(super) const SAMPLE_SIZE: usize = 30;

/// The failing runs whose stories have the same shape.
#[derive(Clone, Debug, serde::Serialize)]
pub struct CauseGroup {
    pub cause: String,
    pub runs: u64,
    pub first_seed: u64,
}

impl<M: Model> Scenario<M> {
    /// Gives each of the summary's violations its story and its causes.
    pub fn explain(&self, summary: &mut Summary, jobs: NonZeroUsize) {
        let mut wanted = BTreeMap::<u64, Vec<Key>>::new();
        for (&seed, key) in summary.violations.iter().flat_map(|breach| &breach.sample) {
            wanted.entry(seed).or_default().extend(key);
        }
        let tell = |(seed, keys)| {
            let (run, trace) = self.run_following(seed, keys);
            summary.stories(&run, &trace)
        };
        let mut told = Vec::new();
        let _ = in_order(wanted.into_iter(), jobs, tell, |stories| {
            told.extend(stories);
            ControlFlow::<()>::Continue(())
        });
        summary.add_stories(told);
    }
}

/// The index of a violation in its summary, a seed, and what happened on it.
type Told = (usize, u64, Story);

impl Summary {
    /// Like [`Scenario::explain`], for the summary of one run that has been [followed](Scenario::run_following).
    pub fn explain_run(&mut self, run: &Run, trace: &Trace) {
        self.add_stories(self.stories(run, trace));
    }

    fn stories(&self, run: &Run, trace: &Trace) -> Vec<Told> {
        let sampled =
            self.violations.iter().enumerate().filter(|(_, breach)| breach.sample.contains_key(&run.seed));
        sampled
            .filter_map(|(index, breach)| {
                Some((index, run.seed, trace.story(run.violation(breach.invariant)?)))
            })
            .collect()
    }

    fn add_stories(&mut self, told: Vec<Told>) {
        for (index, seed, story) in told {
            let breach = &mut self.violations[index];
            match breach.causes.iter_mut().find(|group| group.cause == story.cause) {
                Some(group) => group.runs += 1,
                None => breach.causes.push(CauseGroup { cause: story.cause, runs: 1, first_seed: seed }),
            }
            if seed == breach.first_seed {
                breach.story = story.lines;
            }
        }
        for breach in &mut self.violations {
            breach.causes.sort_by_key(|group| Reverse(group.runs));
        }
    }
}
