//! Every layer's messages, replies, call tags and timers, gathered for the engine.

use crate::discovery::gossip;
use crate::link;
use crate::recovery::{SyncReply, SyncRequest};
use crate::replication::{Answer, ErrandId, Forward, ForwardReply, Request, Sent, WriteId};
use crate::zookeeper::{Packet, SessionId};
use derive_more::From;
use riftsim_sim::{Caller, LinkId, OperationId, Position, ShardId, Traced};
use std::fmt;

pub const CLIENT: &str = "client";
pub const DISCOVERY: &str = "discovery";
pub const ZOOKEEPER: &str = "zookeeper";
pub const ELECTION: &str = "election";
pub const REPLICATION: &str = "replication";
pub const RECOVERY: &str = "recovery";
pub const STORAGE: &str = "storage";
pub const LINK: &str = "link";

/// Marks what a part is waiting for. Anything that comes back with an older ticket is stale.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Ticket(u32);

impl Ticket {
    pub fn renew(&mut self) -> Ticket {
        self.0 += 1;
        *self
    }
}

impl fmt::Debug for Ticket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ticket {}", self.0)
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
#[derive(Clone, Copy)]
pub struct Continuation {
    pub shard: ShardId,
    pub part: Part,
    pub ticket: Ticket,
}

impl fmt::Debug for Continuation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} of {}", self.part, self.shard)
    }
}

impl Continuation {
    fn layer(self) -> &'static str {
        if self.part == Part::Recovery { RECOVERY } else { ELECTION }
    }
}

#[derive(Clone, Debug, From)]
pub enum Message {
    /// From a client or a link, to any node.
    Request(Request),
    /// Passed on by the node that first received it.
    #[from(skip)]
    Relayed(Request),
    Forward(Forward),
    Sync(ShardId, Box<SyncRequest>),
    ZooKeeper(Box<Packet>),
    Gossip(gossip::Message),
    Link(LinkId, link::Message),
}

#[derive(Clone, Debug, From)]
pub enum Reply {
    Answer(Answer),
    Forward(ForwardReply),
    Sync(Box<SyncReply>),
    Gossip(gossip::Reply),
}

#[derive(Clone, Debug, From)]
pub enum Tag {
    Client(OperationId),
    Relay(ErrandId, OperationId),
    Forward(Sent),
    Replica(Continuation),
    Gossip(gossip::Tag),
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
