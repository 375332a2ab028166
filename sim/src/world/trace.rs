//! The record of a traced run: what happened, and what caused it.

use super::fault::FaultId;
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
        }
    }

    pub(crate) fn for_operation(self, operation: Option<OperationId>) -> Record {
        Record { operation, ..self }
    }

    pub(crate) fn for_fault(self, fault: Option<FaultId>) -> Record {
        Record { fault, ..self }
    }
}
