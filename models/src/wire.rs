//! Every layer's messages, replies, call tags and timers, gathered for the engine.

use crate::discovery::gossip;
use crate::link;
use crate::recovery::{SyncReply, SyncRequest};
use crate::replication::{Answer, ErrandId, Forward, ForwardReply, Request, Sent, WriteId};
use crate::zookeeper::{Packet, SessionId};
use derive_more::From;
use riftsim_sim::{Caller, LinkId, OperationId, Position, ShardId, Traced};

pub const CLIENT: &str = "client";
pub const DISCOVERY: &str = "discovery";
pub const ZOOKEEPER: &str = "zookeeper";
pub const ELECTION: &str = "election";
pub const REPLICATION: &str = "replication";
pub const RECOVERY: &str = "recovery";
pub const STORAGE: &str = "storage";
pub const LINK: &str = "link";

/// Marks what a part is waiting for. Anything that comes back with an older ticket is stale.
#[derive(Clone, Copy, Default, PartialEq, Eq, derive_more::Debug)]
#[debug("ticket {_0}")]
pub struct Ticket(u32);

impl Ticket {
    pub fn renew(&mut self) -> Ticket {
        self.0 += 1;
        *self
    }
}

/// The parts of a replica that work through a sequence of waits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Election,
    Recovery,
    /// A sync that a candidate asked for.
    PromptedSync,
}

/// Where a timer, reply or ZooKeeper response resumes.
#[derive(Clone, Copy, derive_more::Debug)]
#[debug("{part:?} of {shard}")]
pub struct Continuation {
    pub shard: ShardId,
    pub part: Part,
    pub ticket: Ticket,
}

impl Continuation {
    fn layer(self) -> &'static str {
        if self.part == Part::Recovery { RECOVERY } else { ELECTION }
    }
}

#[derive(Clone, derive_more::Debug, From)]
pub enum Message {
    /// From a client or a link, to any node.
    #[debug("{_0:?}")]
    Request(Request),
    /// Passed on by the node that first received it.
    #[debug("relayed {_0:?}")]
    #[from(skip)]
    Relayed(Request),
    #[debug("forward of {:?}", _0.doc)]
    Forward(Forward),
    #[debug("{_0}: {_1:?}")]
    Sync(ShardId, Box<SyncRequest>),
    #[debug("{_0:?}")]
    ZooKeeper(Box<Packet>),
    #[debug("{_0:?}")]
    Gossip(gossip::Message),
    #[debug("{_1:?}")]
    Link(LinkId, link::Message),
}

#[derive(Clone, derive_more::Debug, From)]
pub enum Reply {
    #[debug("{_0:?}")]
    Answer(Answer),
    #[debug("{_0:?}")]
    Forward(ForwardReply),
    #[debug("{_0:?}")]
    Sync(Box<SyncReply>),
    #[debug("{_0:?}")]
    Gossip(gossip::Reply),
}

#[derive(Clone, derive_more::Debug, From)]
pub enum Tag {
    #[debug("request {_0}")]
    Client(OperationId),
    #[debug("relay of {_1} to the leader")]
    Relay(ErrandId, OperationId),
    #[debug("{_0:?}")]
    Forward(Sent),
    #[debug("{_0:?}")]
    Replica(Continuation),
    #[debug("{_0:?}")]
    Gossip(gossip::Tag),
    #[debug("{_1:?}")]
    Link(LinkId, link::Tag),
}

#[derive(Clone, Debug)]
pub enum Timer {
    Session(Ticket),
    SessionCheck(SessionId),
    LiveNodeWait(Ticket),
    OverseerFlush(Ticket),
    Gossip(gossip::Alarm),
    Loaded(ShardId),
    AutoCommit(ShardId),
    Replica(Continuation),
    LeaderSynced { shard: ShardId, write: WriteId, position: Position },
    FollowerSynced { shard: ShardId, leader: Caller, position: Position },
    ForwardRetry(Sent),
    Errand(ErrandId, Ticket),
    Link(LinkId, link::Timer),
}

impl Traced for Message {
    fn layer(&self) -> &'static str {
        match self {
            Message::Request(Request::Client { .. }) => CLIENT,
            Message::Relayed(_) | Message::Forward(_) => REPLICATION,
            Message::Sync(..) => RECOVERY,
            Message::ZooKeeper(_) => ZOOKEEPER,
            Message::Gossip(_) => DISCOVERY,
            Message::Request(Request::Shipped(..)) | Message::Link(..) => LINK,
        }
    }

    #[inline]
    fn is_heartbeat(&self) -> bool {
        match self {
            Message::ZooKeeper(packet) => packet.is_ping(),
            Message::Gossip(_) => true,
            Message::Link(_, message) => !matches!(message, link::Message::Relog(_)),
            _ => false,
        }
    }

    fn operation(&self) -> Option<OperationId> {
        match self {
            Message::Request(request) | Message::Relayed(request) => Some(request.operation()),
            Message::Forward(forward) => Some(forward.doc.operation),
            _ => None,
        }
    }
}

impl Traced for Tag {
    fn layer(&self) -> &'static str {
        match self {
            Tag::Client(_) => CLIENT,
            Tag::Relay(..) | Tag::Forward(_) => REPLICATION,
            Tag::Replica(continuation) => continuation.layer(),
            Tag::Gossip(_) => DISCOVERY,
            Tag::Link(..) => LINK,
        }
    }

    #[inline]
    fn is_heartbeat(&self) -> bool {
        matches!(self, Tag::Gossip(_) | Tag::Link(_, link::Tag::Probe(_)))
    }

    fn operation(&self) -> Option<OperationId> {
        match *self {
            Tag::Client(operation)
            | Tag::Relay(_, operation)
            | Tag::Forward(Sent { operation, .. })
            | Tag::Link(_, link::Tag::Shipment(_, operation)) => Some(operation),
            _ => None,
        }
    }
}

impl Traced for Timer {
    fn layer(&self) -> &'static str {
        match self {
            Timer::Session(_) | Timer::SessionCheck(_) | Timer::OverseerFlush(_) => ZOOKEEPER,
            Timer::LiveNodeWait(_) | Timer::Gossip(_) => DISCOVERY,
            Timer::Loaded(_)
            | Timer::AutoCommit(_)
            | Timer::LeaderSynced { .. }
            | Timer::FollowerSynced { .. } => STORAGE,
            Timer::Replica(continuation) => continuation.layer(),
            Timer::ForwardRetry(_) | Timer::Errand(..) => REPLICATION,
            Timer::Link(..) => LINK,
        }
    }
}
