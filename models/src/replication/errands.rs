//! Requests that a node passes on: to a shard's leader, or in parts to several nodes.

use super::request::{Answer, Request};
use crate::Ctx;
use crate::solr::Env;
use crate::wire::{Message, Reply, Tag, Ticket, Timer};
use riftsim_sim::{CallError, Caller, NodeId, Span, Verb};
use slab::Slab;

const LEADER_LOOKUP: Span = Span::secs(4);
const RETRIES_MAX: u8 = 25;

#[derive(Clone, Copy, Debug)]
pub struct ErrandId(u32);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    SeekingLeader(Ticket),
    Relayed,
    Pausing(Ticket),
    FannedOut { unanswered: u32, answer: Option<Answer> },
}

#[derive(Clone)]
struct Errand {
    caller: Caller,
    request: Request,
    stage: Stage,
    retries: u8,
    may_have_applied: bool,
}

#[derive(Clone, Default)]
pub struct Errands {
    errands: Slab<Errand>,
    tickets: Ticket,
}

impl Errands {
    pub fn is_empty(&self) -> bool {
        self.errands.is_empty()
    }

    #[inline]
    pub fn relay(&mut self, caller: Caller, request: Request, env: &Env, ctx: &mut Ctx) {
        let id = self.add(caller, request, Stage::Relayed);
        self.attempt(id, env, ctx);
    }

    /// Sends the parts of `request`, and answers when all have been answered.
    pub fn fan_out(
        &mut self,
        caller: Caller,
        parts: impl Iterator<Item = (NodeId, Message)>,
        request: Request,
        env: &Env,
        ctx: &mut Ctx,
    ) {
        let parts: Vec<_> = parts.collect();
        if parts.is_empty() {
            return ctx.reply(caller, Answer::Unavailable);
        }
        let id = self.add(caller, request, Stage::FannedOut { unanswered: parts.len() as u32, answer: None });
        parts.into_iter().for_each(|(node, message)| send(id, request, node, message, env, ctx));
    }

    fn add(&mut self, caller: Caller, request: Request, stage: Stage) -> ErrandId {
        ErrandId(self.errands.insert(Errand { caller, request, stage, retries: 0, may_have_applied: false })
            as u32)
    }

    #[inline]
    fn attempt(&mut self, id: ErrandId, env: &Env, ctx: &mut Ctx) {
        let errand = &mut self.errands[id.0 as usize];
        if !errand.try_leader(id, env, ctx) {
            errand.stage = Stage::SeekingLeader(self.tickets.renew());
            ctx.after(LEADER_LOOKUP, Timer::Errand(id, self.tickets));
        }
    }

    pub fn on_view_change(&mut self, env: &Env, ctx: &mut Ctx) {
        for (index, errand) in
            self.errands.iter_mut().filter(|(_, errand)| matches!(errand.stage, Stage::SeekingLeader(_)))
        {
            errand.try_leader(ErrandId(index as u32), env, ctx);
        }
    }

    pub fn on_timer(&mut self, id: ErrandId, ticket: Ticket, env: &Env, ctx: &mut Ctx) {
        match self.errands.get(id.0 as usize).map(|errand| errand.stage) {
            Some(Stage::SeekingLeader(current)) if current == ticket => {
                self.finish(id, Answer::Unavailable, ctx)
            }
            Some(Stage::Pausing(current)) if current == ticket => self.attempt(id, env, ctx),
            _ => {}
        }
    }

    #[inline]
    pub fn on_reply(&mut self, id: ErrandId, reply: Result<Reply, CallError>, env: &Env, ctx: &mut Ctx) {
        let errand = &mut self.errands[id.0 as usize];
        let answer = Answer::of(reply);
        if let Stage::FannedOut { unanswered, answer: so_far } = &mut errand.stage {
            // A node that fails to commit is not an error, as in Solr.
            let answer = if errand.request.verb() == Verb::Commit { Answer::Done } else { answer };
            let answer = *so_far.insert(so_far.map_or(answer, |so_far| so_far.and(answer)));
            *unanswered -= 1;
            if *unanswered == 0 {
                self.finish(id, answer, ctx);
            }
            return;
        }
        errand.may_have_applied |= answer == Answer::Interrupted;
        let is_retriable = match (answer, errand.request) {
            // A link retries for itself, with the document as it is by then.
            (_, Request::Shipped(..)) => false,
            (Answer::Interrupted, request) => {
                request.verb() != Verb::Increment || env.rules.replication.retry_increments
            }
            (answer, _) => answer == Answer::Unavailable,
        };
        if !is_retriable || errand.retries == RETRIES_MAX {
            return self.finish(id, answer, ctx);
        }
        errand.retries += 1;
        errand.stage = Stage::Pausing(self.tickets.renew());
        ctx.after(env.rules.replication.retry_pause(errand.retries), Timer::Errand(id, self.tickets));
    }

    #[inline]
    fn finish(&mut self, id: ErrandId, answer: Answer, ctx: &mut Ctx) {
        let errand = self.errands.remove(id.0 as usize);
        ctx.reply(
            errand.caller,
            if matches!(answer, Answer::Unavailable | Answer::Conflict) && errand.may_have_applied {
                Answer::Interrupted
            } else {
                answer
            },
        );
    }
}

impl Errand {
    /// Returns whether there was a leader to send it to.
    #[inline]
    fn try_leader(&mut self, id: ErrandId, env: &Env, ctx: &mut Ctx) -> bool {
        let Some(leader) = env.leader(self.request.shard(env.site())) else { return false };
        self.stage = Stage::Relayed;
        send(id, self.request, leader, Message::Relayed(self.request), env, ctx);
        true
    }
}

#[inline]
fn send(id: ErrandId, request: Request, to: NodeId, message: Message, env: &Env, ctx: &mut Ctx) {
    ctx.call(to, message, env.rules.replication.leader_timeout, Tag::Relay(id, request.operation()));
}
