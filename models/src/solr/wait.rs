//! For parts that do one thing at a time: each wait makes every earlier one stale.

use super::env::Env;
use crate::Ctx;
use crate::recovery::{SyncReply, SyncRequest};
use crate::storage::FileReply;
use crate::wire::{Continuation, Message, Part, Reply, Ticket, Timer};
use crate::zookeeper::Response;
use riftsim_sim::{CallError, NodeId, ShardId, Span};

/// How a wait ended.
pub enum Wake {
    Timer,
    Reply(Result<SyncReply, CallError>),
    Files(FileReply),
    ZooKeeper(Response),
    /// Whether a change to the shard's terms went through.
    Terms(bool),
}

impl Wake {
    pub fn of(reply: Result<Reply, CallError>) -> Wake {
        match reply {
            Ok(Reply::Files(reply)) => Wake::Files(reply),
            Ok(Reply::Sync(reply)) => Wake::Reply(Ok(*reply)),
            Ok(other) => unreachable!("a replica's part got {other:?}"),
            Err(error) => Wake::Reply(Err(error)),
        }
    }
}

#[derive(Clone)]
pub struct Waiter(Continuation);

impl Waiter {
    pub fn new(shard: ShardId, part: Part, env: &Env) -> Waiter {
        Waiter(Continuation { shard, part, ticket: Ticket::starting_at(env.serial_base()) })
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
