//! `state.json`: each replica's published state, and who is marked as leader.

use super::core::Rank;
use crate::catalog::REPLICA_STATES;
use crate::zookeeper::SessionId;
use riftsim_sim::{NodeId, ShardId};
use std::collections::BTreeMap;

/// From worst to best.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum ReplicaState {
    RecoveryFailed,
    #[default]
    Down,
    Recovering,
    Active,
}

impl ReplicaState {
    pub fn name(self) -> &'static str {
        REPLICA_STATES[self as usize]
    }
}

/// A message in the Overseer's queue.
#[derive(Clone, Copy, Debug)]
pub enum StateChange {
    /// With fencing it names its session, so that a late message from an older one is ignored.
    Replica(ShardId, Rank, ReplicaState, Option<SessionId>),
    Leader(ShardId, Option<NodeId>),
}

#[derive(Clone, Debug, Default)]
pub struct ClusterState {
    leaders: BTreeMap<ShardId, NodeId>,
    replicas: BTreeMap<(ShardId, Rank), (ReplicaState, Option<SessionId>)>,
}

impl ClusterState {
    #[inline]
    pub fn leader(&self, shard: ShardId) -> Option<NodeId> {
        self.leaders.get(&shard).copied()
    }

    #[inline]
    pub fn replica(&self, shard: ShardId, rank: Rank) -> ReplicaState {
        self.replicas.get(&(shard, rank)).map(|entry| entry.0).unwrap_or_default()
    }

    pub fn apply(&mut self, change: StateChange) {
        match change {
            StateChange::Replica(shard, rank, state, session) => {
                let entry = self.replicas.entry((shard, rank)).or_default();
                if session >= entry.1 {
                    *entry = (state, session);
                }
            }
            StateChange::Leader(shard, Some(leader)) => drop(self.leaders.insert(shard, leader)),
            StateChange::Leader(shard, None) => drop(self.leaders.remove(&shard)),
        }
    }
}
