//! Open-loop load: operations are issued on time, whether or not earlier ones were answered.

use crate::collection::CollectionId;
use crate::model::Model;
use crate::operation::{Key, KeySpace, OperationId, Particulars, Verb};
use crate::random::{Purpose, Random};
use crate::time::{Span, SpanRange};
use crate::topology::{NodeId, SiteId};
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
    pub site: SiteId,
    pub collection: CollectionId,
    /// They may be in another site.
    pub clients: Vec<NodeId>,
    pub batch: usize,
    /// The mean time between batches.
    pub interval_micros: f64,
    pub timeout: Span,
    pub retries: u8,
    pub from: Span,
    pub until: Option<Span>,
    pub keys: u64,
    pub particulars: Particulars,
    pub mix: Vec<(Activity, u64)>,
}

impl Workload {
    /// Each workload's inserts have a range of keys to themselves.
    pub fn inserts_max(collection: CollectionId, workloads: usize) -> u32 {
        Key::number_max(collection) / workloads.next_multiple_of(10) as u32
    }

    pub fn writes(&self) -> bool {
        self.mix.iter().any(|mix| mix.0 != Activity::Read)
    }
}

#[derive(Clone)]
pub(super) struct WorkloadRun {
    index: u8,
    random: Random,
    last_insert: u32,
    thinning: u64,
    /// The part of a microsecond that the last pause left over.
    owed_micros: f64,
}

impl WorkloadRun {
    pub fn new(index: usize, all: &[Workload], seed: u64, thinning: u64) -> WorkloadRun {
        WorkloadRun {
            thinning,
            owed_micros: 0.0,
            index: index as u8,
            random: Random::new(seed, Purpose::Workload, index as u64),
            last_insert: Workload::inserts_max(all[index].collection, all.len()) * index as u32,
        }
    }

    pub fn pause(&mut self, workload: &Workload) -> Span {
        let mean = self.owed_micros + workload.interval_micros * self.thinning as f64;
        self.owed_micros = mean - (mean as u64) as f64;
        self.random.span(SpanRange::new(Span::ZERO, Span::micros(mean as u64) * 2))
    }

    pub fn operate<M: Model>(&mut self, workload: &Workload, world: &mut World<M>) {
        let activity = self.random.weighted(&workload.mix);
        let number = 1 + self.random.below(workload.keys) as u32;
        let key = |space, number| Key::within(workload.collection, space, number);
        let (verb, key) = match activity {
            Activity::Insert => {
                self.last_insert += 1;
                assert!(
                    self.last_insert <= Key::number_max(workload.collection),
                    "a workload has run out of keys to insert"
                );
                (Verb::Write, key(KeySpace::Insert, self.last_insert))
            }
            Activity::Update => (Verb::Write, key(KeySpace::Document, number)),
            Activity::Delete => (Verb::Delete, key(KeySpace::Document, number)),
            Activity::Read => (Verb::Read, key(KeySpace::Document, number)),
            Activity::Increment => (Verb::Increment, key(KeySpace::Counter, number)),
        };
        if let Some(client) = self.client(workload, world) {
            let id =
                world.invoke(workload.site, Origin::Workload(self.index), verb, key, workload.particulars);
            self.attempt(id, client, workload, world);
        }
    }

    pub fn retry<M: Model>(&mut self, workload: &Workload, id: OperationId, world: &mut World<M>) {
        if let Some(client) = self.client(workload, world) {
            world.retry(id);
            self.attempt(id, client, workload, world);
        }
    }

    /// A client only knows its own site's nodes, so one that is elsewhere is given one.
    fn attempt<M: Model>(
        &mut self,
        id: OperationId,
        client: NodeId,
        workload: &Workload,
        world: &mut World<M>,
    ) {
        let topology = world.topology();
        let via = if topology.node(client).site == workload.site {
            None
        } else {
            self.random.pick(&topology.site(workload.site).data_nodes)
        };
        world.attempt(id, client, via, workload.timeout, workload.particulars);
    }

    /// A client that is down does not take its turn.
    fn client<M: Model>(&mut self, workload: &Workload, world: &World<M>) -> Option<NodeId> {
        self.random.pick(&workload.clients).filter(|&client| world.process(client).is_some())
    }
}
