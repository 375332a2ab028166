//! Facts: what a node says about itself, from its own point of view.

use crate::time::{Span, WallTime};
use crate::topology::{LinkId, NodeId, ShardId, list_nodes};
use std::fmt;

/// Whether the node leads the shard. Roles and checkers read this and the next three.
pub const LEADS: &str = "leads";
/// A replica's state; [`ACTIVE`] is in step and serving.
pub const STATE: &str = "state";
/// Whom the node takes for the cluster master.
pub const MASTER: &str = "master";
/// Writes that the node still has to send over a link.
pub const BACKLOG: &str = "backlog";
/// How far behind the node believes a link to be.
pub const LAG: &str = "lag";
/// The [`STATE`] of a replica that is in step and serving.
pub const ACTIVE: &str = "active";

/// A fact's value.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd)]
pub enum Fact {
    Flag(bool),
    Number(u64),
    Duration(Span),
    Word(&'static str),
    /// Sorted. A fact that names one node or none is a list of at most one.
    Nodes(Vec<NodeId>),
}

impl fmt::Display for Fact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Fact::Flag(flag) => write!(f, "{flag}"),
            Fact::Number(number) => write!(f, "{number}"),
            Fact::Duration(span) => write!(f, "{span}"),
            Fact::Word(word) => f.write_str(word),
            Fact::Nodes(nodes) if nodes.is_empty() => f.write_str("none"),
            Fact::Nodes(nodes) => f.write_str(&list_nodes(nodes)),
        }
    }
}

/// What a scenario may compare a fact with.
#[derive(Clone, Copy, Debug)]
pub enum FactType {
    Flag,
    Number,
    Duration,
    Word(&'static [&'static str]),
    /// One node, or none.
    Node,
    Nodes,
}

/// What a fact is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    Node,
    Shard,
    Link,
}

/// One of [`Model::FACTS`](crate::Model::FACTS).
#[derive(Clone, Copy, Debug)]
pub struct FactSpec {
    pub name: &'static str,
    pub subject: Subject,
    pub value: FactType,
    /// Whether traces show its changes. Off for facts that change with every write.
    pub traced: bool,
}

/// What is being asked about.
#[derive(Clone, Copy, Debug)]
pub struct Query {
    pub name: &'static str,
    /// Absent when the asker did not name one.
    pub shard: Option<ShardId>,
    pub link: Option<LinkId>,
    /// The node's wall clock.
    pub now: WallTime,
}
