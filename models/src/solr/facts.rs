//! What a data node shows to scripts and checkers.

use super::core::Core;
use super::node::DataNode;
use crate::catalog::{COUNT, MEMBERS, OVERSEER, TERM, UNREACHABLE};
use riftsim_sim::fact::{self, Fact, Query};
use riftsim_sim::{Key, ShardId, Value};

impl DataNode {
    /// With no shard named, `state` and `count` cover every replica here; the rest mean shard 1.
    pub fn fact(&self, query: Query) -> Option<Fact> {
        if let Some(link) = query.link {
            return self.shippers.iter().find(|shipper| shipper.link() == link)?.fact(query);
        }
        let core = || self.replicas.get(query.shard.unwrap_or_default()).map(|replica| &replica.core);
        let cores = || {
            self.replicas
                .0
                .iter()
                .map(|replica| &replica.core)
                .filter(|core| query.shard.is_none_or(|shard| shard == core.shard))
        };
        Some(match query.name {
            fact::LEADS => Fact::Flag(core().is_some_and(|core| core.leadership.is_some())),
            fact::STATE => Fact::Word(cores().map(|core| core.state).min()?.name()),
            fact::MASTER => Fact::Nodes(self.gossip.as_ref()?.master().into_iter().collect()),
            TERM => Fact::Number(core()?.terms.current()?.term(core()?.rank).0.into()),
            COUNT => {
                Fact::Number(cores().map(|core| core.disk.store.count()).reduce(|sum, count| sum + count)?)
            }
            OVERSEER => Fact::Flag(self.overseer.is_in_office()),
            MEMBERS => Fact::Number(self.gossip.as_ref()?.member_count() as u64),
            UNREACHABLE => Fact::Nodes(self.gossip.as_ref()?.unreachable()),
            _ => return None,
        })
    }

    pub fn value(&self, key: Key) -> Option<Value> {
        self.replicas.get(self.env.site().shard_of(key))?.core.disk.store.value(key)
    }

    pub fn contents(&self, shard: ShardId) -> Vec<(Key, Value)> {
        self.replicas
            .get(shard)
            .map(|replica| replica.core.disk.store.contents().collect())
            .unwrap_or_default()
    }

    pub fn unfinished(&self) -> Option<&'static str> {
        let (env, replicas) = (&self.env, || self.replicas.0.iter());
        let is_published = |core: &Core| {
            env.state.replica(core.shard, core.rank) == core.state
                && (core.leadership.is_none()
                    || env.leader(core.shard) == Some(core.nodes[usize::from(core.rank.0)]))
        };
        if !env.is_registered || !env.session.is_connected() {
            Some("is not registered with ZooKeeper")
        } else if !replicas().all(|replica| is_published(&replica.core)) {
            Some("does not see its own state in the cluster state")
        } else if replicas().any(|replica| replica.recovery.is_under_way()) {
            Some("has a recovery to finish")
        } else if !self.errands.is_empty() || replicas().any(|replica| replica.writes.is_busy()) {
            Some("has requests in progress")
        } else {
            self.gossip
                .as_ref()
                .is_some_and(|gossip| gossip.is_spreading_news())
                .then_some("has not seen gossip converge")
        }
    }
}
