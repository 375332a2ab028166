//! Which nodes exist, where they live and which sites are linked.

use crate::collection::Collections;
use crate::operation::Key;
use crate::time::SpanRange;
use std::fmt;

macro_rules! index_type {
    ($(#[$doc:meta])* $name:ident($inner:ty)) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name($inner);

        impl $name {
            #[inline]
            pub const fn new(index: usize) -> Self {
                Self(index as $inner)
            }

            #[inline]
            pub const fn index(self) -> usize {
                self.0 as usize
            }
        }

        impl std::fmt::Debug for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                std::fmt::Display::fmt(self, f)
            }
        }
    };
}
pub(crate) use index_type;

index_type!(
    /// A machine. It prints as `@3`, which traces replace with the node's name.
    NodeId(u16)
);
index_type!(
    /// One cluster, by its place in [`Topology::sites`].
    SiteId(u8)
);
index_type!(
    /// One direction between two sites, by its place in [`Topology::links`].
    LinkId(u8)
);
index_type!(
    /// A shard within its site. Indexes start at 0, printed numbers at 1.
    ShardId(u16)
);

impl fmt::Display for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "@{}", self.0)
    }
}

impl fmt::Display for SiteId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "site {}", self.0)
    }
}

impl fmt::Display for LinkId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "link {}", self.0)
    }
}

impl fmt::Display for ShardId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "shard {}", self.0 + 1)
    }
}

/// What a machine is there for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeKind {
    Data,
    /// Added by the model, such as `zk`.
    Service,
    Client,
}

/// A machine's name, site and kind.
#[derive(Clone, Debug)]
pub struct NodeInfo {
    /// Within its site: `n1`, `zk`, `c1`.
    pub name: String,
    pub site: SiteId,
    pub kind: NodeKind,
}

/// One cluster: its machines, and where its shards' copies start out.
#[derive(Clone, Debug)]
pub struct Site {
    pub name: String,
    pub data_nodes: Vec<NodeId>,
    pub clients: Vec<NodeId>,
    /// The nodes that hold each shard, its first leader first.
    pub shards: Vec<Vec<NodeId>>,
    /// Documents already there, over all shards.
    pub preload: u64,
    /// Those that exist from the start, and then with those that steps create.
    pub collections: Collections,
    pub eventual_collections: Collections,
    /// Whether its master publishes a cluster state. The model says so.
    pub publishes_state: bool,
}

impl Site {
    /// Keys are dealt to the shards in turn, key 1 to shard 1.
    #[inline]
    pub fn shard_of(&self, key: Key) -> ShardId {
        ShardId::new(((key.number() + self.shards.len() as u32 - 1) % self.shards.len() as u32) as usize)
    }

    pub fn preload_of(&self, shard: ShardId) -> u64 {
        (self.preload + (self.shards.len() - 1 - shard.index()) as u64) / self.shards.len() as u64
    }

    pub fn shard_ids(&self) -> impl Iterator<Item = ShardId> + use<> {
        (0..self.shards.len()).map(ShardId::new)
    }

    #[inline]
    pub fn replicas(&self, shard: ShardId) -> &[NodeId] {
        &self.shards[shard.index()]
    }
}

/// One direction of replication between two sites.
#[derive(Clone, Debug)]
pub struct Link {
    pub from: SiteId,
    pub to: SiteId,
    pub latency: SpanRange,
    /// Whether it also carries writes that reached its source over other links.
    pub forwards: bool,
    /// Those that it carries.
    pub collections: Collections,
}

/// A scenario's sites, machines and links. It does not change during a run.
#[derive(Clone, Debug, Default)]
pub struct Topology {
    pub sites: Vec<Site>,
    pub links: Vec<Link>,
    /// Their names, by [`CollectionId`](crate::CollectionId).
    pub collections: Vec<String>,
    nodes: Vec<NodeInfo>,
}

impl Topology {
    /// Adds a node that is neither a data node nor a client. Services boot first.
    pub fn add_service(&mut self, site: SiteId, name: &str) -> NodeId {
        self.add_node(site, name.to_owned(), NodeKind::Service)
    }

    /// Finds a service by name, or adds it.
    pub fn service(&mut self, site: SiteId, name: &str) -> NodeId {
        let known = self.nodes_where(|_, info| info.site == site && info.name == name).pop();
        known.unwrap_or_else(|| self.add_service(site, name))
    }

    pub(crate) fn add_node(&mut self, site: SiteId, name: String, kind: NodeKind) -> NodeId {
        self.nodes.push(NodeInfo { name, site, kind });
        NodeId::new(self.nodes.len() - 1)
    }

    #[inline]
    pub fn node(&self, node: NodeId) -> &NodeInfo {
        &self.nodes[node.index()]
    }

    #[inline]
    pub fn site(&self, site: SiteId) -> &Site {
        &self.sites[site.index()]
    }

    pub fn node_ids(&self) -> impl ExactSizeIterator<Item = NodeId> + use<> {
        (0..self.nodes.len()).map(NodeId::new)
    }

    pub fn site_ids(&self) -> impl Iterator<Item = SiteId> + use<> {
        (0..self.sites.len()).map(SiteId::new)
    }

    pub(crate) fn site_named(&self, typed: &str) -> Option<SiteId> {
        self.site_ids().find(|&site| self.site(site).name.eq_ignore_ascii_case(typed.trim()))
    }

    pub fn links_from(&self, site: SiteId) -> impl Iterator<Item = (LinkId, &Link)> {
        let links = self.links.iter().enumerate();
        links.filter(move |(_, link)| link.from == site).map(|(index, link)| (LinkId::new(index), link))
    }

    pub(crate) fn nodes_where(&self, keep: impl Fn(NodeId, &NodeInfo) -> bool) -> Vec<NodeId> {
        self.node_ids().filter(|&node| keep(node, self.node(node))).collect()
    }

    /// The sites whose clients' writes travel over `link`.
    pub(crate) fn senders_over(&self, link: &Link) -> Vec<SiteId> {
        let mut senders = vec![link.from];
        let mut relays = if link.forwards { vec![link.from] } else { vec![] };
        let mut next = 0;
        while let Some(&relay) = relays.get(next) {
            for inbound in self.links.iter().filter(|inbound| inbound.to == relay) {
                if !senders.contains(&inbound.from) {
                    senders.push(inbound.from);
                }
                if inbound.forwards && !relays.contains(&inbound.from) {
                    relays.push(inbound.from);
                }
            }
            next += 1;
        }
        senders
    }

    /// The name a scenario file uses: prefixed with the site when there are several.
    pub fn name(&self, node: NodeId) -> String {
        let info = self.node(node);
        match self.sites.len() {
            1 => info.name.clone(),
            _ => format!("{}.{}", self.site(info.site).name, info.name),
        }
    }

    /// Replaces each printed node and collection in `text` with its name.
    pub(crate) fn with_names(&self, text: &str) -> String {
        let mut pieces = text.split('@');
        let mut named = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let numbered = piece.strip_prefix('c').unwrap_or(piece);
            let rest = numbered.trim_start_matches(|c: char| c.is_ascii_digit());
            let name = numbered[..numbered.len() - rest.len()].parse::<usize>().ok().and_then(|index| {
                match piece.starts_with('c') {
                    true => self.collections.get(index).cloned(),
                    false => (index < self.nodes.len()).then(|| self.name(NodeId::new(index))),
                }
            });
            match name {
                Some(name) => named.extend([&name, rest]),
                None => named.extend(["@", piece]),
            }
        }
        named
    }
}

/// The nodes that were printed into `text`, in order, each once.
pub(crate) fn nodes_printed_in(text: &str) -> Vec<NodeId> {
    let numbers = text
        .split('@')
        .skip(1)
        .filter_map(|rest| rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok());
    numbers
        .map(NodeId::new)
        .collect::<indexmap::IndexSet<_, rustc_hash::FxBuildHasher>>()
        .into_iter()
        .collect()
}

/// Prints nodes as `n1, n2`, or `nobody`.
pub(crate) fn list_nodes(nodes: &[NodeId]) -> String {
    if nodes.is_empty() {
        return "nobody".to_owned();
    }
    nodes.iter().map(NodeId::to_string).collect::<Vec<_>>().join(", ")
}
