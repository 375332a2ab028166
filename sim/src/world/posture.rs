//! What a node is doing, in the terms that every model shares.

use super::offices::Office;
use super::{Status, World};
use crate::fact::Fact;
use crate::model::Model;
use crate::time::Time;
use crate::topology::{NodeId, NodeKind, ShardId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Duty {
    Leader,
    Follower,
    /// The replica's `state`, which is not active.
    Inactive(&'static str),
}

impl Duty {
    pub fn name(self) -> &'static str {
        match self {
            Duty::Leader => "leader",
            Duty::Follower => "follower",
            Duty::Inactive(state) => state,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Posture {
    pub status: Status,
    pub is_master: bool,
    pub replicas: Vec<(ShardId, Duty)>,
}

impl Posture {
    pub fn duty(&self, shard: ShardId) -> Option<Duty> {
        self.replicas.iter().find(|replica| replica.0 == shard).map(|replica| replica.1)
    }

    pub fn leads(&self) -> bool {
        self.replicas.iter().any(|replica| replica.1 == Duty::Leader)
    }

    pub fn inactive_state(&self) -> Option<&'static str> {
        self.replicas.iter().find_map(|replica| match replica.1 {
            Duty::Inactive(state) => Some(state),
            Duty::Leader | Duty::Follower => None,
        })
    }

    /// One word for the whole node.
    pub fn word(&self) -> &'static str {
        match self.status {
            Status::Paused => "paused",
            Status::Down => "stopped",
            Status::Destroyed => "destroyed",
            Status::Running if self.leads() => Duty::Leader.name(),
            Status::Running if self.replicas.is_empty() => "running",
            Status::Running => self.inactive_state().unwrap_or(Duty::Follower.name()),
        }
    }
}

/// For each node, every posture that it took and when. Only a traced run has any.
pub(crate) type Postures = Vec<Vec<(Time, Posture)>>;

impl<M: Model> World<M> {
    pub(crate) fn posture(&self, node: NodeId) -> Posture {
        let info = self.topology.node(node);
        let duty = |shard| match self.inactive_state(node, shard) {
            _ if self.claims(node, Office::Leader(shard)) => Duty::Leader,
            Some(Fact::Word(state)) => Duty::Inactive(state),
            _ => Duty::Follower,
        };
        let shards = self.topology.site(info.site).shard_ids();
        let held = shards.filter(|&shard| info.kind == NodeKind::Data && self.holds(node, shard));
        Posture {
            status: self.status(node),
            is_master: self.claims(node, Office::Master),
            replicas: held.map(|shard| (shard, duty(shard))).collect(),
        }
    }

    pub(super) fn has_changed_status(&self, node: NodeId) -> bool {
        self.postures[node.index()].last().is_none_or(|last| last.1.status != self.status(node))
    }

    pub(super) fn trace_posture(&mut self, node: NodeId) {
        if self.is_traced() {
            let (now, posture) = (self.now(), self.posture(node));
            let taken = &mut self.postures[node.index()];
            if taken.last().is_none_or(|last| last.1 != posture) {
                taken.push((now, posture));
            }
        }
    }
}
