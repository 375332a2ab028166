//! What each surviving replica holds at the end of a run.

use crate::model::{Model, Node};
use crate::operation::{Key, Value};
use crate::random::Digest;
use crate::topology::{NodeId, NodeKind, SiteId, Topology};
use crate::world::{Office, World};
use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

pub(super) type KeyMap<T> = IndexMap<Key, T, FxBuildHasher>;

pub(super) struct Replica {
    pub node: NodeId,
    pub leads: bool,
    pub is_active: bool,
    pub preloaded: Option<u64>,
    pub contents: KeyMap<Value>,
}

impl Replica {
    pub fn get(&self, key: Key) -> Option<Value> {
        self.contents.get(&key).copied()
    }
}

/// By site, then by shard.
pub(super) struct Copies(pub Vec<Vec<Vec<Replica>>>);

impl Copies {
    /// By now every node that is not destroyed has been started, so every disk can be read.
    pub fn read<M: Model>(world: &World<M>) -> Copies {
        let replica = |shard, node| {
            Some(Replica {
                node,
                leads: world.claims(node, Office::Leader(shard)),
                is_active: world.topology().node(node).kind == NodeKind::Data
                    && world.inactive_state(node, shard).is_none(),
                preloaded: world.process(node)?.preloaded(shard),
                contents: world.process(node)?.contents(shard).into_iter().collect(),
            })
        };
        let topology = world.topology();
        let sites = topology.site_ids().map(|site| {
            // A service can hold a copy too: a shared file system does.
            let nodes = topology.nodes_where(|_, info| info.site == site);
            let holders = |shard| nodes.iter().copied().filter(move |&node| world.holds(node, shard));
            let replicas = |shard| holders(shard).filter_map(|node| replica(shard, node)).collect();
            topology.site(site).shard_ids().map(replicas).collect()
        });
        Copies(sites.collect())
    }

    pub fn of_site(&self, site: SiteId) -> &[Vec<Replica>] {
        &self.0[site.index()]
    }

    pub fn of_key(&self, topology: &Topology, site: SiteId, key: Key) -> &[Replica] {
        &self.of_site(site)[topology.site(site).shard_of(key).index()]
    }

    pub fn is_destroyed(&self, site: SiteId) -> bool {
        self.of_site(site).iter().all(Vec::is_empty)
    }

    pub fn fold_into(&self, digest: &mut Digest) {
        for (key, value) in self.0.iter().flatten().flatten().flat_map(|replica| &replica.contents) {
            let number = match *value {
                Value::Written(write) => write.index() as u64,
                Value::Count(count) => count.into(),
            };
            digest.fold(key.bits() << 32 | number);
        }
    }
}
