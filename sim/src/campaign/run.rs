//! One run: a scenario and a seed in, a verdict out.

use crate::checks::{self, Checks, Clue, Findings, Invariant, Violation};
use crate::measure::{LinkMeasures, ReadMeasures, ServiceMeasures};
use crate::model::Model;
use crate::operation::{Key, Outcome, Verb};
use crate::random::Digest;
use crate::scenario::Scenario;
use crate::script::{self, Observations, Striker};
use crate::story::Trace;
use crate::time::{Span, Time};
use crate::world::{Engine, Origin, Tracing, Traffic, World};
use std::cell::RefCell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

/// Writes, deletes and increments, from workloads and steps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Writes {
    pub attempted: u64,
    pub acknowledged: u64,
    pub lost: u64,
}

/// Whether the workloads, chaos and any client of the user's did anything.
#[derive(Clone, Copy, Debug, Default, serde::Serialize, serde::Deserialize)]
pub(super) struct LoadSeen {
    /// A bit for each workload that issued an operation.
    pub issuers: u32,
    pub has_read: bool,
    pub has_written: bool,
    pub is_client_served: bool,
    /// By anyone, answered or not.
    pub has_tried_read: bool,
    pub has_chaos_struck: bool,
}

/// What one seed came to.
#[derive(Clone, Debug, Default)]
pub struct Run {
    pub seed: u64,
    pub digest: Digest,
    pub traffic: Traffic,
    /// From the first boot to the final checks.
    pub simulated: Span,
    pub faults: u64,
    /// A fault's kind and the state of a node that it struck, once for each fault and state.
    pub(super) struck: Vec<(&'static str, &'static str)>,
    pub writes: Writes,
    pub(super) load: LoadSeen,
    pub(super) is_thinned: bool,
    pub(super) steps_fired: usize,
    /// The place of the first step whose `expect` or `outcome` did not hold.
    pub(crate) failed_step: Option<usize>,
    /// A step gave up waiting, which ended the script.
    pub is_cut_short: bool,
    pub moments: Vec<(&'static str, u64)>,
    pub violations: Vec<Violation>,
    /// One for each link, and one for each site that is a link's target. Both are empty after a panic.
    pub links: Vec<LinkMeasures>,
    pub reads: Vec<ReadMeasures>,
    /// Only a sweep measures this.
    pub(super) service: Option<ServiceMeasures>,
}

impl Run {
    /// The keys that its violations are about.
    pub fn implicated_keys(&self) -> Vec<Key> {
        self.violations.iter().filter_map(|violation| violation.key).collect()
    }

    pub fn violation(&self, invariant: Invariant) -> Option<&Violation> {
        self.violations.iter().find(|violation| violation.invariant == invariant)
    }
}

/// What to watch during a run, beyond what the checkers need. It never changes the run.
pub(crate) enum Watching {
    Nothing,
    Service,
    Trace(Tracing),
}

impl<M: Model> Scenario<M> {
    pub fn run(&self, seed: u64) -> Run {
        self.play(seed, Watching::Nothing).0
    }

    /// The same run as [`Self::run`], with its trace. After a panic, the trace ends there.
    pub fn run_traced(&self, seed: u64) -> (Run, Trace) {
        self.play(seed, Watching::Trace(Tracing::Everything))
    }

    /// Like [`Self::run_traced`], but far smaller: of the traffic and the writes, the trace has
    /// only those of `keys`.
    pub fn run_following(&self, seed: u64, keys: Vec<Key>) -> (Run, Trace) {
        self.play(seed, Watching::Trace(Tracing::Keys(keys)))
    }

    pub(crate) fn play(&self, seed: u64, watching: Watching) -> (Run, Trace) {
        if self.engine() == Engine::Native {
            return self.play_here(seed, watching);
        }
        // The order of a `HashMap` in the user's code depends on what its thread has done before.
        let played = std::thread::scope(|threads| threads.spawn(|| self.play_here(seed, watching)).join());
        played.unwrap_or_else(|panic| panic::resume_unwind(panic))
    }

    fn play_here(&self, seed: u64, watching: Watching) -> (Run, Trace) {
        let lineage = self.lineage(seed);
        let plan = self.plan(lineage.root);
        let mut world = plan.world(lineage.root);
        let mut seen = Observations::default();
        match watching {
            Watching::Nothing => {}
            Watching::Service => seen.recoveries = Some(Vec::new()),
            Watching::Trace(tracing) => world.enable_trace(tracing),
        }
        let run = Run::of(seed, &plan.checks, &mut world, &mut seen, |world, seen| {
            let executor = self.hosting.executor(world, seed);
            script::perform(&plan.script, world, seen, &lineage, executor.as_deref(), &mut |_, _, _| {})
        });
        (Run { is_thinned: lineage.thinning > 1, ..run }, Trace::new(world, seen))
    }
}

impl Run {
    /// Lets `play` bring the world to its end, and judges it.
    pub(super) fn of<M: Model>(
        seed: u64,
        checks: &Checks,
        world: &mut World<M>,
        seen: &mut Observations,
        play: impl FnOnce(&mut World<M>, &mut Observations),
    ) -> Run {
        let mut run = Run { seed, ..Run::default() };
        let judged = catch_panic(|| {
            play(world, seen);
            run.digest = world.digest();
            checks::judge(world, seen, checks, &mut run.digest)
        });
        match judged {
            Ok(findings) => {
                Findings {
                    violations: run.violations,
                    lost_writes: run.writes.lost,
                    links: run.links,
                    reads: run.reads,
                    ..
                } = findings
            }
            Err(detail) => run.violations.push(Violation {
                invariant: Invariant::Panic,
                detail,
                key: None,
                clue: Clue::default(),
            }),
        }
        (run.steps_fired, run.is_cut_short) = (seen.steps_fired, seen.is_cut_short);
        run.failed_step = seen.failed_step.as_ref().map(|step| step.index);
        for strike in &seen.strikes {
            run.load.has_chaos_struck |= strike.by == Striker::Chaos;
            run.struck.extend(strike.states.iter().map(|&state| (strike.disruption.kind().name(), state)));
        }
        run.service = seen.recoveries.as_ref().map(|recoveries| {
            ServiceMeasures::new(world.topology(), world.history(), &world.leader_elections(), recoveries)
        });
        run.count(world);
        run
    }

    fn count<M: Model>(&mut self, world: &mut World<M>) {
        self.traffic = world.traffic();
        self.simulated = world.now() - Time::default();
        self.faults = world.fault_count();
        self.moments = world.take_moments();
        for (_, entry) in world.history().entries().filter(|(_, entry)| entry.origin != Origin::Probe) {
            if let Origin::Workload(index) = entry.origin {
                self.load.issuers |= 1 << index;
                self.load.has_read |= matches!(entry.outcome, Outcome::Found(_));
                self.load.has_written |= entry.outcome == Outcome::Acknowledged;
            }
            self.load.is_client_served |= entry.origin == Origin::Client && entry.outcome.succeeded();
            self.load.has_tried_read |= entry.verb == Verb::Read;
            self.writes.attempted += u64::from(entry.verb.changes_data());
            self.writes.acknowledged +=
                u64::from(entry.verb.changes_data() && entry.outcome == Outcome::Acknowledged);
        }
    }
}

thread_local! {
    /// Present during a run, to receive its panic's message and place.
    static PANIC_REPORT: RefCell<Option<String>> = const { RefCell::new(None) };
}

/// A panic in a run is a result to report with its seed, not noise on standard error.
fn catch_panic<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let previous = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            PANIC_REPORT.with_borrow_mut(|report| match report {
                Some(report) => *report = panic.to_string().replace('\n', " "),
                None => previous(panic),
            });
        }));
    });
    PANIC_REPORT.set(Some(String::new()));
    let result = panic::catch_unwind(AssertUnwindSafe(work));
    let report = PANIC_REPORT.take();
    result.map_err(|_| report.unwrap_or_default())
}
