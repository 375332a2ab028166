//! A leader's side of the write path. It acknowledges even if every follower failed.

use super::follower::{Forward, ForwardReply};
use super::keeper::Change;
use super::request::{Answer, Request};
use super::update::{Recipients, document};
use super::{Lir, Targets};
use crate::Ctx;
use crate::catalog::LIR_STARTED;
use crate::solr::{Core, Env, Leadership, Rank, RankSet, ReplicaEvent, SyncWaiter};
use crate::storage::{Doc, Epoch, Version, Versioning};
use crate::wire::{REPLICATION, Reply, Timer};
use riftsim_sim::{CallError, Caller, NodeId, OperationId, ShardId, Span, StoreEffect, Time};
use std::collections::VecDeque;

#[derive(Clone, Copy, Debug, Default)]
pub struct WriteId(u32);

/// One attempt to forward a write to one follower.
#[derive(Clone, Copy, derive_more::Debug)]
#[debug("forward of {operation}, attempt {}", retries + 1)]
pub struct Sent {
    pub shard: ShardId,
    write: WriteId,
    follower: Rank,
    node: NodeId,
    retries: u8,
    pub operation: OperationId,
}

impl Sent {
    #[inline]
    fn send(self, doc: Doc, epoch: Epoch, env: &Env, ctx: &mut Ctx) {
        ctx.call(
            self.node,
            Forward { shard: self.shard, epoch, doc },
            env.rules.replication.update_timeout,
            self,
        );
    }
}

/// A request that the leader has taken, but not yet applied.
#[derive(Clone, Copy, Debug)]
pub struct Taken {
    caller: Caller,
    request: Request,
    leadership: Leadership,
    began: Time,
    /// Solr chooses them first, and they can go stale before the write is applied.
    recipients: Option<Recipients>,
}

#[derive(Clone)]
struct Pending {
    taken: Taken,
    doc: Doc,
    /// Followers, and the leader's own disk, that have not answered.
    unanswered: u8,
    /// The achieved replication factor.
    copies: u8,
    skipped: RankSet,
    failed: RankSet,
    /// A follower says that it leads, or the leader's own log cannot be written.
    error: Option<Answer>,
    is_answered: bool,
}

#[derive(Clone)]
pub struct WritePath {
    /// In version order, from the oldest that has not been answered.
    pending: VecDeque<Pending>,
    first: WriteId,
    last_version: Version,
    has_failed: bool,
    to_flag: RankSet,
}

impl WritePath {
    pub fn new(env: &Env) -> WritePath {
        let first = WriteId(env.serial_base());
        WritePath {
            pending: VecDeque::new(),
            first,
            last_version: Version::default(),
            has_failed: false,
            to_flag: RankSet::default(),
        }
    }

    /// Whether a write was applied here but could not be completed, under rules that forbid it.
    #[inline]
    pub fn has_failed(&self) -> bool {
        self.has_failed
    }

    #[inline]
    pub fn has_news(&self) -> bool {
        self.has_failed || !self.to_flag.is_empty()
    }

    /// The followers that have failed a write since this was last asked.
    pub fn take_failed_followers(&mut self) -> RankSet {
        std::mem::take(&mut self.to_flag)
    }

    pub fn is_busy(&self) -> bool {
        !self.pending.is_empty()
    }

    /// Every version up to this one is on each copy that is in step.
    #[inline]
    pub fn stable(&self, core: &Core) -> Version {
        self.pending.front().map_or(core.disk.store.highest(), |oldest| oldest.doc.version.previous())
    }

    #[inline]
    pub fn begin(&mut self, caller: Caller, request: Request, core: &mut Core, env: &mut Env, ctx: &mut Ctx) {
        let Some(leadership) = core.leadership else { return ctx.reply(caller, Answer::Unavailable) };
        let mut taken = Taken { caller, request, leadership, began: ctx.now(), recipients: None };
        let rules = &env.rules.replication;
        if rules.indexing_time.max == Span::ZERO {
            return self.apply(taken, core, env, ctx);
        }
        taken.recipients = (rules.targets == Targets::PublishedState).then(|| Recipients::choose(core, env));
        let delay = ctx.random().span(rules.indexing_time);
        ctx.after(delay, Timer::Indexed(core.shard, Box::new(taken)));
    }

    #[inline]
    pub fn apply(&mut self, taken: Taken, core: &mut Core, env: &mut Env, ctx: &mut Ctx) {
        let Taken { caller, request, leadership: Leadership { epoch, .. }, .. } = taken;
        if env.rules.replication.fencing && core.leadership.is_none_or(|current| current.epoch != epoch) {
            return ctx.reply(caller, Answer::Unavailable);
        }
        let mut doc = match document(request, self.stable(core), core, env) {
            Ok(doc) => doc,
            Err(answer) => {
                let reason = if answer == Answer::Conflict {
                    "the version held is not the one expected"
                } else {
                    "the stamp held is at least as high"
                };
                ctx.stored(StoreEffect::Dropped, request.key(), request.operation(), reason);
                return ctx.reply(caller, answer);
            }
        };
        let floor = match env.rules.storage.versions {
            Versioning::Clock => Version::from_clock(ctx.wall_time().0),
            Versioning::Epoch => Version::first_of(epoch),
        };
        self.last_version = self.last_version.next().max(floor);
        doc.version = self.last_version;
        core.disk.store.apply(doc, "as the leader", ctx);

        let (shard, write) = (core.shard, WriteId(self.first.0.wrapping_add(self.pending.len() as u32)));
        let Recipients { forwarded, skipped } =
            taken.recipients.unwrap_or_else(|| Recipients::choose(core, env));
        let mut unanswered = 0;
        for peer in core.peers(env).filter(|peer| forwarded.contains(peer.rank)) {
            unanswered += 1;
            Sent { shard, write, follower: peer.rank, node: peer.node, retries: 0, operation: doc.operation }
                .send(doc, epoch, env, ctx);
        }
        if unanswered == 0 || env.rules.storage.leader_syncs {
            unanswered += u8::from(core.end_request(SyncWaiter::OwnWrite(write), ctx));
        }
        env.events.push(ReplicaEvent::Took { shard, doc, leader: ctx.node() });
        let failed = RankSet::default();
        self.pending.push_back(Pending {
            taken,
            doc,
            unanswered,
            copies: 1,
            skipped,
            failed,
            error: None,
            is_answered: false,
        });
        self.conclude_if_ready(write, core, env, ctx);
    }

    #[inline]
    fn get(&mut self, id: WriteId) -> Option<&mut Pending> {
        self.pending.get_mut(id.0.wrapping_sub(self.first.0) as usize)
    }

    pub fn retry(&mut self, sent: Sent, env: &Env, ctx: &mut Ctx) {
        if let Some(write) = self.get(sent.write) {
            sent.send(write.doc, write.taken.leadership.epoch, env, ctx);
        }
    }

    #[inline]
    pub fn on_reply(
        &mut self,
        sent: Sent,
        reply: Result<Reply, CallError>,
        core: &mut Core,
        env: &mut Env,
        ctx: &mut Ctx,
    ) {
        let Some(write) = self.get(sent.write) else { return };
        let rules = &env.rules.replication;
        let may_retry =
            sent.retries < rules.follower_retries && !matches!(write.taken.request, Request::Query { .. });
        match reply {
            Ok(Reply::Forward(ForwardReply::Stored)) => write.copies += 1,
            Ok(Reply::Forward(ForwardReply::LeaderChanged)) => write.error = Some(Answer::Interrupted),
            Ok(_) | Err(CallError::Refused | CallError::Reset) if may_retry => {
                let retries = sent.retries + 1;
                return ctx.after(rules.retry_pause(retries), Timer::ForwardRetry(Sent { retries, ..sent }));
            }
            _ => write.failed.insert(sent.follower),
        }
        write.unanswered -= 1;
        self.conclude_if_ready(sent.write, core, env, ctx);
    }

    #[inline]
    pub fn on_synced(
        &mut self,
        id: WriteId,
        has_succeeded: bool,
        core: &mut Core,
        env: &mut Env,
        ctx: &mut Ctx,
    ) {
        if let Some(write) = self.get(id) {
            write.unanswered -= 1;
            // An I/O error is not a 503, so nobody retries it.
            write.error = write.error.or((!has_succeeded).then_some(Answer::Lost));
            self.conclude_if_ready(id, core, env, ctx);
        }
    }

    /// Leader-initiated recovery. Under terms, whoever missed the write loses its term before the
    /// client hears. Under flags, the client hears first.
    #[inline]
    fn conclude_if_ready(&mut self, id: WriteId, core: &mut Core, env: &mut Env, ctx: &mut Ctx) {
        let Some(write) = self.get(id).filter(|write| write.unanswered == 0) else { return };
        if write.error.is_some() {
            return self.answer(id, false, core, env, ctx);
        }
        let rules = &env.rules.replication;
        let is_ignored = write.failed.is_empty()
            || (!rules.fencing && env.state.leader(core.shard) != Some(ctx.node()))
            // The client was expected to retry until it got its factor.
            || (rules.min_rf_skips_lir && write.copies < write.taken.request.options().min_rf);
        let failed = if is_ignored { RankSet::default() } else { write.failed };
        let missed = if rules.lir == Lir::Terms { write.skipped.union(failed) } else { RankSet::default() };
        let must_change =
            core.terms.current().map_or(!missed.is_empty(), |terms| terms.must_change(core.rank, missed));
        if !env.rules.uses_terms() || !must_change {
            if rules.lir == Lir::Flags {
                self.to_flag = self.to_flag.union(failed);
            }
            return self.answer(id, true, core, env, ctx);
        }
        if !missed.is_empty() && !core.terms.has_work() {
            ctx.announce(REPLICATION, LIR_STARTED, || {
                let nodes: Vec<_> = core
                    .peers(env)
                    .filter(|peer| missed.contains(peer.rank))
                    .map(|peer| peer.node.to_string())
                    .collect();
                let who = if nodes.is_empty() { "a removed replica".to_owned() } else { nodes.join(", ") };
                format!("{who} missed {} on {}", write.doc.operation, core.shard)
            });
        }
        core.terms.request(Change::Demote { write: id, missed, epoch: write.taken.leadership.epoch });
    }

    #[inline]
    pub fn answer(&mut self, id: WriteId, has_succeeded: bool, core: &Core, env: &mut Env, ctx: &mut Ctx) {
        if !has_succeeded && env.rules.replication.fencing {
            // It stays pending, so that it never counts as stable, until the leader has resigned.
            self.has_failed |= self.get(id).is_some();
            return;
        }
        let Some(write) = self.get(id) else { return };
        write.is_answered = true;
        let Taken { caller, request, leadership, began, .. } = write.taken;
        ctx.reply(
            caller,
            if has_succeeded {
                Answer::Written { copies: write.copies }
            } else {
                write.error.unwrap_or(Answer::Interrupted)
            },
        );
        if has_succeeded && !matches!(request, Request::Shipped(..)) {
            ctx.acknowledged(leadership.tenure, write.doc.operation, began);
        }
        if id.0 == self.first.0 {
            while self.pending.pop_front_if(|oldest| oldest.is_answered).is_some() {
                self.first.0 = self.first.0.wrapping_add(1);
            }
            env.events.push(ReplicaEvent::Stabilised(core.shard));
        }
    }

    pub fn fail_all(&mut self, ctx: &mut Ctx) {
        self.first.0 = self.first.0.wrapping_add(self.pending.len() as u32);
        self.has_failed = false;
        for write in self.pending.drain(..).filter(|write| !write.is_answered) {
            ctx.reply(write.taken.caller, Answer::Interrupted);
        }
    }
}
