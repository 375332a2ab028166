//! The record of a traced run: what happened, and what caused it.

use super::fault::FaultId;
use super::offices::Office;
use crate::operation::{Key, OperationId};
use crate::time::Time;
use crate::topology::NodeId;
use std::num::NonZeroU32;

/// The number of the record that led to an event, counting from 1. Always `None` when untraced.
pub type Cause = Option<NonZeroU32>;

/// What a store did with a write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StoreEffect {
    Applied,
    /// Never took it in.
    Dropped,
    /// Had it, and lost it.
    Erased,
}

/// What sort of thing a [`Record`] tells of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RecordKind {
    Script,
    Fault,
    Moment,
    Fact,
    Note,
    Operation,
    Store(StoreEffect),
    /// Traffic that a fault held up or turned away, or a call that failed.
    Failure,
    Delivery,
    Timer,
}

/// The layer of the records that concern links between sites. Stories look for it.
pub const LINK_LAYER: &str = "link";
/// The layer of routine reports, which explain nothing. Stories leave it out.
pub const STATUS_LAYER: &str = "status";
pub(crate) const NETWORK_LAYER: &str = "network";

/// How much a run records.
#[derive(Clone, Debug, Default)]
pub(crate) enum Tracing {
    #[default]
    Everything,
    /// Faults, decisions, facts and failed heartbeats, but only the traffic and the writes of these keys.
    Keys(Vec<Key>),
}

/// What a record is about, where a story needs more than its text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Topic {
    Other,
    /// It came from this node, or a call to this node failed.
    From(NodeId),
    /// It was stopped on its way to this node.
    To(NodeId),
    Elected(Office),
    Acknowledgement,
    /// The store's reason.
    Because(&'static str),
    LinkFact,
}

/// One line of a trace.
#[derive(Clone, Debug)]
pub struct Record {
    pub at: Time,
    pub kind: RecordKind,
    pub node: Option<NodeId>,
    pub layer: &'static str,
    pub cause: Cause,
    pub operation: Option<OperationId>,
    pub key: Option<Key>,
    pub fault: Option<FaultId>,
    pub text: String,
    pub(crate) topic: Topic,
}

impl Record {
    /// The time and the cause are filled in when it is added to a trace.
    pub(crate) fn new(kind: RecordKind, node: Option<NodeId>, layer: &'static str, text: String) -> Record {
        Record {
            at: Time::default(),
            kind,
            node,
            layer,
            cause: None,
            operation: None,
            key: None,
            fault: None,
            text,
            topic: Topic::Other,
        }
    }

    pub(crate) fn for_operation(self, operation: Option<OperationId>) -> Record {
        Record { operation, ..self }
    }

    pub(crate) fn about(self, topic: Topic) -> Record {
        Record { topic, ..self }
    }

    /// The other end of a message or a call.
    pub(crate) fn peer(&self) -> Option<NodeId> {
        if let Topic::From(peer) | Topic::To(peer) = self.topic { Some(peer) } else { None }
    }

    /// A model's account of what it decided.
    pub(crate) fn is_decision(&self) -> bool {
        matches!(self.kind, RecordKind::Note | RecordKind::Moment) && self.layer != STATUS_LAYER
    }

    pub(crate) fn for_fault(self, fault: Option<FaultId>) -> Record {
        Record { fault, ..self }
    }
}
