//! What clients and the server say to each other. Paths are typed, as Solr's are few and fixed.

use crate::replication::{Flag, Terms};
use crate::solr::{ClusterState, Rank, StateChange};
use riftsim_sim::{NodeId, ShardId, Span};
use std::sync::Arc;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct SessionId(pub(super) u64);

/// How many times a znode's data has been set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct ZnodeVersion(pub u32);

impl ZnodeVersion {
    pub fn next(self) -> ZnodeVersion {
        ZnodeVersion(self.0 + 1)
    }
}

/// A persistent znode that always exists, and may have children.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Folder {
    LiveNodes,
    ClusterState,
    OverseerElection,
    OverseerQueue,
    Election(ShardId),
    Leader(ShardId),
    Terms(ShardId),
    /// Empty while the replica is not flagged.
    Flag(ShardId, Rank),
}

/// A child's name. Names sort by sequence number, which is 0 unless the server gave one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Name {
    pub sequence: u32,
    pub node: NodeId,
    pub session: SessionId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Path {
    Folder(Folder),
    Child(Folder, Name),
}

#[derive(Clone, Debug, Default)]
pub enum Data {
    #[default]
    Empty,
    ClusterState(Arc<ClusterState>),
    StateChange(ShardId, StateChange),
    Flag(Flag),
    Leader(NodeId),
    Terms(Arc<Terms>),
}

#[derive(Clone, Debug, Default)]
pub struct Znode {
    pub data: Data,
    pub version: ZnodeVersion,
    /// The session that an ephemeral znode dies with.
    pub owner: Option<SessionId>,
}

#[derive(Clone, Debug)]
pub enum Write {
    Create {
        folder: Folder,
        name: Name,
        data: Data,
        is_ephemeral: bool,
        is_sequential: bool,
    },
    Delete(Folder, Name),
    /// Compare-and-set, if a version is given.
    Set(Folder, Data, Option<ZnodeVersion>),
    CheckExists(Folder, Name),
    CheckVersion(Folder, ZnodeVersion),
}

#[derive(Clone, Debug)]
pub enum Request {
    Get {
        path: Path,
        watch: bool,
    },
    List {
        folder: Folder,
        watch: bool,
    },
    /// All or nothing.
    Multi(Vec<Write>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Error {
    NoNode,
    NodeExists,
    BadVersion,
}

/// What a multi did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Receipt {
    /// The last znode that it created.
    pub created: Option<Name>,
    /// The new version of the last znode that it set.
    pub version: Option<ZnodeVersion>,
}

#[derive(Clone, Debug)]
pub enum Response {
    Found(Option<Znode>),
    Children(Vec<Name>),
    Written(Result<Receipt, Error>),
}

/// What a one-shot watch is on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Watch {
    Znode(Path),
    Children(Folder),
}

impl Watch {
    pub fn folder(self) -> Folder {
        match self {
            Watch::Znode(Path::Folder(folder) | Path::Child(folder, _)) | Watch::Children(folder) => folder,
        }
    }
}

#[derive(Clone, Debug)]
pub enum Packet {
    /// `watches_seen` lets the server repeat the notifications that a broken connection lost.
    Hello {
        session: Option<SessionId>,
        timeout: Span,
        watches_seen: u64,
    },
    Ping {
        watches_seen: u64,
    },
    Request(Request),
    Goodbye,
    Welcome(SessionId),
    Expired,
    Pong,
    Response(Response),
    Fired(Watch),
}

impl Packet {
    pub fn is_ping(&self) -> bool {
        matches!(self, Packet::Ping { .. } | Packet::Pong)
    }
}
