//! For parts that do one thing at a time: each wait makes every earlier one stale.

use crate::Ctx;
use crate::recovery::{SyncReply, SyncRequest};
use crate::wire::{Continuation, Message, Part, Ticket, Timer};
use crate::zookeeper::Response;
use riftsim_sim::{CallError, NodeId, ShardId, Span};

/// How a wait ended.
pub enum Wake {
    Timer,
    Reply(Result<SyncReply, CallError>),
    ZooKeeper(Response),
    /// Whether a change to the shard's terms went through.
    Terms(bool),
}

#[derive(Clone)]
pub struct Waiter(Continuation);

impl Waiter {
    pub fn new(shard: ShardId, part: Part) -> Waiter {
        Waiter(Continuation { shard, part, ticket: Ticket::default() })
    }

    pub fn awaits(&self, ticket: Ticket) -> bool {
        self.0.ticket == ticket
    }

    /// Begins a new wait, or just abandons the current one.
    pub fn renew(&mut self) -> Continuation {
        self.0.ticket.renew();
        self.0
    }

    pub fn sleep(&mut self, span: Span, ctx: &mut Ctx) {
        ctx.after(span, Timer::Replica(self.renew()));
    }

    pub fn ask(&mut self, peer: NodeId, request: SyncRequest, timeout: Span, ctx: &mut Ctx) {
        ctx.call(peer, Message::Sync(self.0.shard, Box::new(request)), timeout, self.renew());
    }
}
