//! Reading nodes from outside, for scripts, checkers and traces. Nodes cannot do this.

use super::offices::Office;
use super::{Machine, Notice, World};
use crate::fact::{self, Fact, Query};
use crate::model::{Model, Node};
use crate::time::Time;
use crate::topology::{LinkId, NodeId, ShardId, SiteId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Status {
    Running,
    Paused,
    Down,
    Destroyed,
}

impl<M: Model> World<M> {
    /// The node's process, if it is running or paused.
    pub fn process(&self, node: NodeId) -> Option<&M::Node> {
        match &self.machines[node.index()] {
            Machine::Running(process) | Machine::Paused { process, .. } => Some(process),
            Machine::Stopping { .. } | Machine::Down { .. } | Machine::Destroyed => None,
        }
    }

    pub(crate) fn status(&self, node: NodeId) -> Status {
        match self.machines[node.index()] {
            Machine::Running(_) => Status::Running,
            Machine::Paused { .. } => Status::Paused,
            Machine::Stopping { .. } | Machine::Down { .. } => Status::Down,
            Machine::Destroyed => Status::Destroyed,
        }
    }

    /// It is yet to boot for the first time, or again as soon as it has stopped.
    pub(crate) fn is_about_to_boot(&self, node: NodeId) -> bool {
        matches!(
            self.machines[node.index()],
            Machine::Down { by: None, .. } | Machine::Stopping { is_wanted_back: true, .. }
        )
    }

    pub(crate) fn running_client(&self, site: SiteId) -> Option<NodeId> {
        self.topology.site(site).clients.iter().copied().find(|&client| self.process(client).is_some())
    }

    pub(crate) fn has_fault(&self, node: NodeId) -> bool {
        self.machines[node.index()].fault().is_some()
    }

    pub(crate) fn survivors<'a>(&'a self, nodes: &'a [NodeId]) -> impl Iterator<Item = NodeId> + 'a {
        nodes.iter().copied().filter(|&node| self.status(node) != Status::Destroyed)
    }

    /// Whether a running or paused node has a copy of the shard.
    pub(crate) fn holds(&self, node: NodeId, shard: ShardId) -> bool {
        let placed = self.topology.site(self.topology.node(node).site).shards.get(shard.index());
        let held = |process: &M::Node| {
            process.holds(shard).unwrap_or_else(|| placed.is_some_and(|nodes| nodes.contains(&node)))
        };
        self.process(node).is_some_and(held)
    }

    pub(crate) fn replicas(&self, site: SiteId, shard: ShardId) -> impl Iterator<Item = NodeId> {
        self.topology.site(site).data_nodes.iter().copied().filter(move |&node| self.holds(node, shard))
    }

    pub(crate) fn is_site_destroyed(&self, site: SiteId) -> bool {
        self.survivors(&self.topology.site(site).data_nodes).next().is_none()
    }

    /// When one of the site's data nodes last went down.
    pub(crate) fn last_halt(&self, site: SiteId) -> Time {
        let nodes = self.topology().site(site).data_nodes.iter();
        nodes.map(|node| self.kernel.hosts[node.index()].last_halt).max().unwrap_or_default()
    }

    pub(crate) fn fact(
        &self,
        node: NodeId,
        name: &'static str,
        shard: Option<ShardId>,
        link: Option<LinkId>,
    ) -> Option<Fact> {
        let now = self.kernel.hosts[node.index()].clock.read(self.now());
        self.process(node)?.fact(Query { name, shard, link, now })
    }

    /// The replica's state, if it has one and that is not active.
    pub(crate) fn inactive_state(&self, node: NodeId, shard: ShardId) -> Option<Fact> {
        self.fact(node, fact::STATE, Some(shard), None).filter(|state| *state != Fact::Word(fact::ACTIVE))
    }

    pub(crate) fn claims(&self, node: NodeId, office: Office) -> bool {
        match office {
            Office::Leader(shard) => {
                self.fact(node, fact::LEADS, Some(shard), None) == Some(Fact::Flag(true))
            }
            Office::Master => self.fact(node, fact::MASTER, None, None) == Some(Fact::Nodes(vec![node])),
        }
    }

    /// Of the nodes that claim an office, the most recently elected.
    pub(crate) fn newest_claimant(&self, site: SiteId, office: Office) -> Option<NodeId> {
        let claimants =
            self.topology.site(site).data_nodes.iter().copied().filter(|&node| self.claims(node, office));
        claimants.max_by_key(|&node| self.kernel.offices.recency(node, office))
    }

    /// While on, every event that a node handles yields a [`Notice::Changed`].
    pub(crate) fn watch(&mut self, is_watched: bool) {
        self.is_watched = is_watched;
        self.is_observed = is_watched || self.kernel.trace.is_some();
    }

    #[inline(never)]
    pub(super) fn observe(&mut self, node: NodeId) {
        if self.is_watched {
            self.kernel.notices.push_back(Notice::Changed(node));
        }
        if self.is_traced() && (self.trace_facts(node) || self.has_changed_status(node)) {
            self.trace_posture(node);
        }
    }
}
