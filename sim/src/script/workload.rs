//! Open-loop load: operations are issued on time, whether or not earlier ones were answered.

use crate::model::Model;
use crate::operation::{Key, KeySpace, OperationId, Particulars, Verb};
use crate::random::{Purpose, Random};
use crate::time::{Span, SpanRange};
use crate::topology::NodeId;
use crate::world::{Origin, World};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Activity {
    Insert,
    Update,
    Delete,
    Increment,
    Read,
}

#[derive(Clone, Debug)]
pub(crate) struct Workload {
    pub clients: Vec<NodeId>,
    /// The mean time between operations.
    pub interval: Span,
    pub timeout: Span,
    pub retries: u8,
    pub from: Span,
    pub until: Option<Span>,
    pub keys: u64,
    pub particulars: Particulars,
    pub mix: Vec<(Activity, u64)>,
}

impl Workload {
    pub fn writes(&self) -> bool {
        self.mix.iter().any(|mix| mix.0 != Activity::Read)
    }
}

#[derive(Clone)]
pub(super) struct WorkloadRun {
    index: u8,
    random: Random,
    /// Inserts are numbered from here, leaving other workloads ranges of their own.
    last_insert: u32,
}

impl WorkloadRun {
    pub fn new(index: usize, workload_count: usize, seed: u64) -> WorkloadRun {
        WorkloadRun {
            index: index as u8,
            random: Random::new(seed, Purpose::Workload, index as u64),
            last_insert: Key::NUMBER_MAX / workload_count.next_multiple_of(10) as u32 * index as u32,
        }
    }

    pub fn pause(&mut self, workload: &Workload) -> Span {
        self.random.span(SpanRange::new(Span::ZERO, workload.interval * 2))
    }

    pub fn operate<M: Model>(&mut self, workload: &Workload, world: &mut World<M>) {
        let activity = self.random.weighted(&workload.mix);
        let number = 1 + self.random.below(workload.keys) as u32;
        let (verb, key) = match activity {
            Activity::Insert => {
                self.last_insert += 1;
                (Verb::Write, Key::new(KeySpace::Insert, self.last_insert))
            }
            Activity::Update => (Verb::Write, Key::document(number)),
            Activity::Delete => (Verb::Delete, Key::document(number)),
            Activity::Read => (Verb::Read, Key::document(number)),
            Activity::Increment => (Verb::Increment, Key::new(KeySpace::Counter, number)),
        };
        if let Some(client) = self.client(workload, world) {
            let id = world.invoke(client, Origin::Workload(self.index), verb, key);
            world.attempt(id, client, None, workload.timeout, workload.particulars);
        }
    }

    pub fn retry<M: Model>(&mut self, workload: &Workload, id: OperationId, world: &mut World<M>) {
        if let Some(client) = self.client(workload, world) {
            world.retry(id);
            world.attempt(id, client, None, workload.timeout, workload.particulars);
        }
    }

    /// A client that is down does not take its turn.
    fn client<M: Model>(&mut self, workload: &Workload, world: &World<M>) -> Option<NodeId> {
        self.random.pick(&workload.clients).filter(|&client| world.process(client).is_some())
    }
}
