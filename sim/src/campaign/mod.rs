//! Running a scenario over many seeds, on many threads.

mod run;
mod summary;

pub use run::{Run, Trace, Writes};
pub use summary::{Breach, Judging, Standing, Summary, Tally, Verdict};

use crate::model::Model;
use crate::scenario::Scenario;
use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::ops::{ControlFlow, RangeInclusive};
use std::sync::{Mutex, mpsc};

impl<M: Model> Scenario<M> {
    /// Runs `seeds` on `jobs` threads. `each` gets the runs in seed order, so whatever it builds
    /// is the same for any `jobs`; it can end the campaign by breaking.
    pub fn campaign<B>(
        &self,
        seeds: RangeInclusive<u64>,
        jobs: NonZeroUsize,
        mut each: impl FnMut(Run) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        let mut expected = seeds.clone().peekable();
        let unclaimed = Mutex::new(seeds);
        let claim = || unclaimed.lock().expect("no thread panics holding it").next();
        std::thread::scope(|threads| {
            let (sender, finished) = mpsc::sync_channel(64);
            for sender in vec![sender; jobs.get()] {
                // A send fails once `each` has broken and the receiver is gone.
                threads
                    .spawn(move || while claim().is_some_and(|seed| sender.send(self.run(seed)).is_ok()) {});
            }
            let mut early = BTreeMap::new();
            for run in finished {
                early.insert(run.seed, run);
                while let Some(run) = expected.peek().and_then(|seed| early.remove(seed)) {
                    expected.next();
                    each(run)?;
                }
            }
            ControlFlow::Continue(())
        })
    }
}
