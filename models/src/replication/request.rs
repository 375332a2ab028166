//! What is asked of a site, and the answer.

use crate::storage::Doc;
use crate::wire::Reply;
use riftsim_sim::{CallError, Key, OperationId, Value, Verb};

/// What a target site does with a shipped document.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Merge {
    /// The last to arrive wins.
    Overwrite,
    /// The greater stamp wins.
    ByStamp,
}

#[derive(Clone, Copy, derive_more::Debug)]
pub enum Request {
    #[debug("{verb} {operation} on {key}")]
    Client { verb: Verb, key: Key, operation: OperationId },
    #[debug("shipment of {_0:?}")]
    Shipped(Doc, Merge),
}

impl Request {
    #[inline]
    pub fn verb(&self) -> Verb {
        match self {
            Request::Client { verb, .. } => *verb,
            Request::Shipped(..) => Verb::Write,
        }
    }

    #[inline]
    pub fn key(&self) -> Key {
        match self {
            Request::Client { key, .. } | Request::Shipped(Doc { key, .. }, _) => *key,
        }
    }

    #[inline]
    pub fn operation(&self) -> OperationId {
        match self {
            Request::Client { operation, .. } | Request::Shipped(Doc { operation, .. }, _) => *operation,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    Done,
    Found(Option<Value>),
    /// An error before anything was applied.
    Unavailable,
    /// An error after the leader applied it. Solr gives both as 503, and retries both.
    Interrupted,
    /// No answer came back from somewhere along the way.
    Lost,
}

impl Answer {
    #[inline]
    pub fn of(reply: Result<Reply, CallError>) -> Answer {
        match reply {
            Ok(Reply::Answer(answer)) => answer,
            Ok(other) => unreachable!("a request was answered with {other:?}"),
            Err(CallError::Refused) => Answer::Unavailable,
            Err(CallError::Reset | CallError::Timeout) => Answer::Lost,
        }
    }
}
