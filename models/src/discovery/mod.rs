//! Who is live: by ZooKeeper's live nodes, or by gossip.

pub mod gossip;
mod live_node;

pub use live_node::LiveNode;

use fixedbitset::FixedBitSet;
use riftsim_sim::NodeId;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeSet(FixedBitSet);

impl NodeSet {
    #[inline]
    pub fn contains(&self, node: NodeId) -> bool {
        self.0.contains(node.index())
    }

    pub fn insert(&mut self, node: NodeId) {
        self.0.grow_and_insert(node.index());
    }

    pub fn add_all(&mut self, other: &NodeSet) {
        self.0.union_with(&other.0);
    }

    pub fn iter(&self) -> impl Iterator<Item = NodeId> {
        self.0.ones().map(NodeId::new)
    }
}

impl FromIterator<NodeId> for NodeSet {
    fn from_iter<T: IntoIterator<Item = NodeId>>(nodes: T) -> NodeSet {
        NodeSet(nodes.into_iter().map(NodeId::index).collect())
    }
}
