//! `state.json`: where each replica is, its published state, and who is marked as leader.

use super::core::{Rank, RankSet};
use crate::catalog::REPLICA_STATES;
use crate::zookeeper::SessionId;
use riftsim_sim::{NodeId, ShardId, Site};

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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReplicaType {
    /// Indexes every update itself.
    Nrt,
    /// Logs every update, and copies its index from the leader unless it leads.
    Tlog,
    /// Only copies the leader's index. It has no term and never leads.
    Pull,
}

impl ReplicaType {
    pub const NAMED: [(&str, ReplicaType); 3] =
        [("nrt", ReplicaType::Nrt), ("tlog", ReplicaType::Tlog), ("pull", ReplicaType::Pull)];
}

#[derive(Clone, Copy, Debug)]
pub struct Listing {
    pub rank: Rank,
    pub node: NodeId,
    pub kind: ReplicaType,
    pub state: ReplicaState,
    session: Option<SessionId>,
}

/// A message in the Overseer's queue.
#[derive(Clone, Copy, Debug)]
pub enum StateChange {
    /// With fencing it names its session, so that a late message from an older one is ignored.
    Replica(NodeId, Rank, ReplicaState, Option<SessionId>),
    Leader(Option<NodeId>),
    Add(NodeId, ReplicaType),
    Remove(NodeId),
    /// The same replica, with the same directory, at another address.
    Reassign(Rank, NodeId),
}

#[derive(Clone, Debug)]
struct ShardState {
    leader: Option<NodeId>,
    replicas: Vec<Listing>,
    /// Ranks are never used twice.
    ranks_used: u8,
}

#[derive(Clone, Debug)]
pub struct ClusterState(Vec<ShardState>);

impl ClusterState {
    /// The last replicas of each shard are PULL, and those before them TLOG.
    pub fn initial(site: &Site, tlog: usize, pull: usize) -> ClusterState {
        let shards = site.shards.iter().map(|nodes| {
            let mut shard = ShardState { leader: None, replicas: Vec::new(), ranks_used: 0 };
            for (&node, after) in nodes.iter().zip((0..nodes.len()).rev()) {
                shard.add(
                    node,
                    if after < pull {
                        ReplicaType::Pull
                    } else if after < pull + tlog {
                        ReplicaType::Tlog
                    } else {
                        ReplicaType::Nrt
                    },
                );
            }
            shard
        });
        ClusterState(shards.collect())
    }

    #[inline]
    pub fn leader(&self, shard: ShardId) -> Option<NodeId> {
        self.0[shard.index()].leader
    }

    #[inline]
    pub fn replicas(&self, shard: ShardId) -> &[Listing] {
        &self.0[shard.index()].replicas
    }

    pub fn on_node(&self, shard: ShardId, node: NodeId) -> Option<&Listing> {
        self.replicas(shard).iter().find(|listing| listing.node == node)
    }

    pub fn listings(&self) -> impl Iterator<Item = (ShardId, &Listing)> {
        let shards = self.0.iter().enumerate();
        shards.flat_map(|(index, shard)| {
            shard.replicas.iter().map(move |listing| (ShardId::new(index), listing))
        })
    }

    /// Of the nodes that could take a replica of this shard, the one with the fewest.
    pub fn least_loaded(&self, shard: ShardId, nodes: impl Iterator<Item = NodeId>) -> Option<NodeId> {
        let load = |node| self.listings().filter(|(_, listing)| listing.node == node).count();
        nodes.filter(|&node| self.can_add(shard, node)).min_by_key(|&node| load(node))
    }

    pub fn can_add(&self, shard: ShardId, node: NodeId) -> bool {
        self.on_node(shard, node).is_none() && self.0[shard.index()].ranks_used < RankSet::CAPACITY
    }

    pub fn apply(&mut self, id: ShardId, change: StateChange) {
        let is_possible = match change {
            StateChange::Add(node, _) | StateChange::Reassign(_, node) => self.can_add(id, node),
            _ => true,
        };
        let shard = &mut self.0[id.index()];
        match change {
            _ if !is_possible => {}
            StateChange::Replica(node, rank, state, session) => {
                for listing in shard.replicas.iter_mut().filter(|listing| {
                    (listing.node, listing.rank) == (node, rank) && listing.session <= session
                }) {
                    (listing.state, listing.session) = (state, session);
                }
            }
            StateChange::Leader(leader) => shard.leader = leader,
            StateChange::Add(node, kind) => shard.add(node, kind),
            StateChange::Remove(node) => {
                shard.replicas.retain(|listing| listing.node != node);
                shard.leader.take_if(|leader| *leader == node);
            }
            StateChange::Reassign(rank, node) => {
                for listing in shard.replicas.iter_mut().filter(|listing| listing.rank == rank) {
                    (listing.node, listing.state) = (node, ReplicaState::Down);
                }
            }
        }
    }
}

impl ShardState {
    fn add(&mut self, node: NodeId, kind: ReplicaType) {
        self.replicas.push(Listing {
            rank: Rank(self.ranks_used),
            node,
            kind,
            state: ReplicaState::Down,
            session: None,
        });
        self.ranks_used += 1;
    }
}
