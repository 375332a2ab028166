//! Guided search. Seeds form families, whose later runs branch from the rare states of earlier ones.
//!
//! A family shares nothing with another, so a seed stands for the same run on any number of
//! threads or machines, and replaying it takes only its own family.

use super::Run;
use crate::model::Model;
use crate::random::{Digest, Purpose, Random};
use crate::scenario::{Plan, Scenario};
use crate::script::{self, Junction, Lineage, Observations, Snapshot};
use crate::time::Span;
use crate::world::{Engine, World};
use std::collections::BTreeMap;
use std::sync::Mutex;

const FAMILY_SIZE: u64 = 256;
const LEADS_MAX: usize = 32;
const LEADS_FROM_ONE_RUN: usize = 4;
/// Operations are most of a run's cost, and most bugs need few. Some need many, so each of these
/// gets about the same share of the time.
const THINNINGS: [(u64, u64); 3] = [(1, 1), (4, 3), (16, 8)];
const THINNED_INTERVAL_MAX: Span = Span::secs(1);
/// About how many guided runs take the time of one ordinary one.
pub(crate) const GUIDED_RUNS: u64 = 8;
const REMEMBERED_MAX: usize = 10_000;

/// How a campaign chooses its runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Search {
    /// Each seed is a run from the start, under the scenario's full load.
    #[default]
    Random,
    /// Seeds also branch from earlier runs, and thin the load.
    Guided,
}

/// Those of failing seeds, which are played again. It only saves time.
pub(crate) type Lineages = Mutex<BTreeMap<u64, Lineage>>;

pub(super) fn family_of(seed: u64) -> u64 {
    seed / FAMILY_SIZE
}

/// A state that no earlier run of the family was in.
struct Lead<M: Model> {
    state: u64,
    tries: u64,
    lineage: Lineage,
    snapshot: Snapshot<M>,
}

struct Family<M: Model> {
    /// The most promising first.
    leads: Vec<Lead<M>>,
    visits: BTreeMap<u64, u64>,
}

impl<M: Model> Scenario<M> {
    /// Chooses the search. Only chaos on the native engine can be guided; anything else runs as before.
    pub fn with_search(mut self, search: Search) -> Self {
        self.lineages = (search == Search::Guided
            && self.engine() == Engine::Native
            && self.first_plan.script.chaos.is_some())
        .then(Lineages::default);
        self
    }

    pub(crate) fn lineage(&self, seed: u64) -> Lineage {
        let Some(known) = &self.lineages else { return Lineage::plain(seed) };
        let mut found = known.lock().expect("no thread panics holding it").get(&seed).cloned();
        if found.is_none() {
            self.explore(family_of(seed), |run, lineage| {
                found = (run.seed == seed).then(|| lineage.clone());
                found.is_none()
            });
        }
        found.expect("a seed is in its own family")
    }

    /// Plays the family's runs for as long as `each` returns true, and returns whether it did.
    pub(super) fn explore(&self, family: u64, mut each: impl FnMut(Run, &Lineage) -> bool) -> bool {
        let mut explored = Family { leads: Vec::new(), visits: BTreeMap::new() };
        (0..FAMILY_SIZE).map(|place| family * FAMILY_SIZE + place).all(|seed| {
            let (run, lineage) = explored.play(self, seed);
            if let Some(known) = self.lineages.as_ref().filter(|_| !run.violations.is_empty()) {
                let mut known = known.lock().expect("no thread panics holding it");
                if known.len() < REMEMBERED_MAX {
                    known.insert(seed, lineage.clone());
                }
            }
            each(run, &lineage)
        })
    }
}

impl<M: Model> Family<M> {
    fn play(&mut self, scenario: &Scenario<M>, seed: u64) -> (Run, Lineage) {
        let Family { leads, visits } = self;
        let mut random = Random::new(seed, Purpose::Search, 0);
        let lead = leads.first_mut().filter(|_| random.chance(3, 4)).map(|lead| {
            lead.tries += 1;
            &*lead
        });
        let plan = scenario.plan(lead.map_or(seed, |lead| lead.lineage.root));
        let (lineage, mut world, mut seen) = match lead {
            Some(Lead { lineage, snapshot, .. }) => {
                (lineage.turning(snapshot.junction, seed), snapshot.world.clone(), snapshot.seen.clone())
            }
            None => {
                let thinning = random.weighted(&THINNINGS).min(thinning_max(&plan));
                (Lineage { thinning, ..Lineage::plain(seed) }, plan.world(seed), Observations::default())
            }
        };

        let mut found = Vec::new();
        let scout = &mut |world: &World<M>, junction, snapshot: &dyn Fn() -> Snapshot<M>| {
            let state = state_at(world, junction);
            let count = visits.entry(state).or_default();
            *count += 1;
            if *count == 1 && found.len() < LEADS_FROM_ONE_RUN {
                found.push(Lead { state, tries: 0, lineage: lineage.clone(), snapshot: snapshot() });
            }
        };
        let run = Run::of(seed, &plan.checks, &mut world, &mut seen, |world, seen| match lead {
            Some(lead) => script::resume(&plan.script, &lead.snapshot, (world, seen), &lineage, scout),
            None => script::perform(&plan.script, world, seen, &lineage, None, scout),
        });

        leads.append(&mut found);
        random.shuffle(leads);
        leads.sort_by_key(|lead| visits[&lead.state] + 2 * lead.tries);
        leads.truncate(LEADS_MAX);
        (Run { is_thinned: lineage.thinning > 1, ..run }, lineage)
    }
}

/// A step or `max_unavailable` may count on the full load.
fn thinning_max<M>(Plan { script, checks, .. }: &Plan<M>) -> u64 {
    let slowest = script.workloads.iter().map(|workload| workload.interval_micros as u64).max();
    let slowest = slowest.filter(|_| script.steps.is_empty() && checks.max_unavailable.is_none());
    slowest.map_or(1, |slowest| (THINNED_INTERVAL_MAX.as_micros() / slowest.max(1)).max(1))
}

/// The moment, and what the announcer and the rest of its site are doing, whichever nodes they are.
fn state_at<M: Model>(world: &World<M>, Junction { announcer, moment, .. }: Junction) -> u64 {
    let topology = world.topology();
    let nodes = &topology.site(topology.node(announcer).site).data_nodes;
    let mut roles: Vec<_> = nodes
        .iter()
        .map(|&node| {
            let posture = world.posture(node);
            (node == announcer, posture.word(), posture.is_master)
        })
        .collect();
    roles.sort_unstable();
    // The standard hashers differ between platforms, and a seed must not.
    let mut state = Digest(moment as u64);
    for (is_announcer, word, is_master) in roles {
        word.bytes().chain([is_announcer.into(), is_master.into()]).for_each(|byte| state.fold(byte.into()));
    }
    state.0
}
