//! What the parts of one replica share.

use super::env::Env;
use super::state::{ReplicaState, StateChange};
use crate::Ctx;
use crate::replication::TermKeeper;
use crate::storage::{Doc, Epoch, Store};
use riftsim_sim::{NodeId, ShardId, StoreEffect, Tenure};
use std::sync::Arc;

/// A replica's place in its shard's list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank(pub u8);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RankSet(u32);

impl RankSet {
    pub fn insert(&mut self, rank: Rank) {
        self.0 |= 1 << rank.0;
    }

    pub fn contains(self, rank: Rank) -> bool {
        self.0 & 1 << rank.0 != 0
    }

    pub fn union(self, other: RankSet) -> RankSet {
        RankSet(self.0 | other.0)
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }
}

#[derive(Clone, Copy)]
pub struct Leadership {
    pub tenure: Tenure,
    pub epoch: Epoch,
}

/// What a replica keeps on disk.
#[derive(Clone)]
pub struct ReplicaDisk {
    pub store: Store,
    /// The shard's terms describe this disk, and not one that was lost.
    pub is_known_to_terms: bool,
    /// A recovery buffered updates and never replayed them, so the log has a gap.
    pub has_buffer_file: bool,
}

#[derive(Clone)]
pub struct Core {
    pub shard: ShardId,
    pub rank: Rank,
    /// Every replica's node, by rank.
    pub nodes: Arc<[NodeId]>,
    pub disk: ReplicaDisk,
    pub terms: TermKeeper,
    /// The state that it last published.
    pub state: ReplicaState,
    pub leadership: Option<Leadership>,
    /// Present while the leader's updates are held back for a recovery.
    pub buffer: Option<Vec<Doc>>,
}

impl Core {
    #[inline]
    pub fn peers(&self) -> impl Iterator<Item = (Rank, NodeId)> {
        self.nodes.iter().zip(0..).map(|(&node, rank)| (Rank(rank), node)).filter(|peer| peer.0 != self.rank)
    }

    pub fn rank_of(&self, node: NodeId) -> Option<Rank> {
        self.peers().find(|peer| peer.1 == node).map(|peer| peer.0)
    }

    pub fn publish(&mut self, state: ReplicaState, env: &mut Env, ctx: &mut Ctx) {
        self.state = state;
        let session = env.rules.replication.fencing.then(|| env.session.own_name(ctx).session);
        env.publish(StateChange::Replica(self.shard, self.rank, state, session), None, ctx);
    }

    /// Starts or ends buffering. Whatever was buffered before is dropped.
    pub fn set_buffering(&mut self, is_buffering: bool, ctx: &mut Ctx) {
        for doc in std::mem::replace(&mut self.buffer, is_buffering.then(Vec::new)).unwrap_or_default() {
            ctx.stored(StoreEffect::Dropped, doc.key, doc.operation, "its recovery buffer was abandoned");
        }
        self.disk.has_buffer_file = is_buffering;
    }
}
