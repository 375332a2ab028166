//! Running a scenario over many seeds, on many threads.

mod causes;
mod guided;
mod run;
mod summary;
mod sweep;
mod totals;

pub use causes::CauseGroup;
pub use guided::Search;
pub(crate) use guided::{GUIDED_RUNS, Lineages};
pub use run::{Run, Writes};
pub use summary::{Breach, Judging, Standing, Summary, Tally, Verdict};
pub use sweep::{Rate, SweepCell};
pub use totals::Totals;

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
        each: impl FnMut(Run) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        if self.lineages.is_none() {
            return in_order(seeds, jobs, |seed| self.run(seed), each);
        }
        let (first, last) = (*seeds.start(), *seeds.end());
        let explore = |family, hand_in: &dyn Fn(u64, Run) -> bool| {
            self.explore(family, |run, _| {
                run.seed < first || (run.seed <= last && hand_in(run.seed - first, run))
            })
        };
        by_place(guided::family_of(first)..=guided::family_of(last), jobs, explore, each)
    }
}

/// Works on `jobs` threads, and hands the results on in the order of the items.
fn in_order<Item, Done: Send, B>(
    items: impl Iterator<Item = Item> + Send,
    jobs: NonZeroUsize,
    work: impl Fn(Item) -> Done + Sync,
    each: impl FnMut(Done) -> ControlFlow<B>,
) -> ControlFlow<B> {
    by_place(items.zip(0u64..), jobs, |(item, place), hand_in| hand_in(place, work(item)), each)
}

/// The same, where an item has several results and `work` gives each its place. Handing one in
/// fails once `each` has broken, and `work` then returns false.
fn by_place<Item, Done: Send, B>(
    items: impl Iterator<Item = Item> + Send,
    jobs: NonZeroUsize,
    work: impl Fn(Item, &dyn Fn(u64, Done) -> bool) -> bool + Sync,
    mut each: impl FnMut(Done) -> ControlFlow<B>,
) -> ControlFlow<B> {
    let jobs = jobs.get().min(items.size_hint().1.unwrap_or(usize::MAX));
    let unclaimed = Mutex::new(items);
    let claim = || unclaimed.lock().expect("no thread panics holding it").next();
    let work = &work;
    std::thread::scope(|threads| {
        let (sender, finished) = mpsc::sync_channel(64);
        for sender in vec![sender; jobs] {
            threads.spawn(move || {
                let hand_in = |place, done| sender.send((place, done)).is_ok();
                while claim().is_some_and(|item| work(item, &hand_in)) {}
            });
        }
        let (mut early, mut expected) = (BTreeMap::new(), 0);
        for (place, done) in finished {
            early.insert(place, done);
            while let Some(done) = early.remove(&expected) {
                expected += 1;
                each(done)?;
            }
        }
        ControlFlow::Continue(())
    })
}
