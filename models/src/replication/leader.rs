//! A leader's side of the write path. It acknowledges even if every follower failed.

use super::follower::{Forward, ForwardReply};
use super::keeper::Change;
use super::request::{Answer, Merge, Request};
use super::{Targets, retry_pause};
use crate::Ctx;
use crate::catalog::LIR_STARTED;
use crate::solr::{Core, Env, Leadership, Rank, RankSet, ReplicaEvent, ReplicaState};
use crate::storage::{Body, Doc, DocId, Epoch, Slot, Version, Versioning};
use crate::wire::{REPLICATION, Reply, Timer};
use riftsim_sim::{CallError, Caller, OperationId, Position, ShardId, StoreEffect, Time, Verb};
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
    retries: u8,
    pub operation: OperationId,
}

impl Sent {
    #[inline]
    fn send(self, doc: Doc, epoch: Epoch, core: &Core, env: &Env, ctx: &mut Ctx) {
        let node = core.nodes[usize::from(self.follower.0)];
        ctx.call(node, Forward { shard: self.shard, epoch, doc }, env.rules.replication.update_timeout, self);
    }
}

#[derive(Clone)]
struct Pending {
    caller: Caller,
    doc: Doc,
    is_from_client: bool,
    leadership: Leadership,
    began: Time,
    /// Followers, and the leader's own disk, that have not answered.
    unanswered: u8,
    skipped: RankSet,
    failed: RankSet,
    has_met_rival: bool,
    is_answered: bool,
}

#[derive(Clone, Default)]
pub struct WritePath {
    /// In version order, from the oldest that has not been answered.
    pending: VecDeque<Pending>,
    first: WriteId,
    last_version: Version,
    has_failed: bool,
}

impl WritePath {
    /// Whether a write was applied here but could not be completed, under rules that forbid it.
    #[inline]
    pub fn has_failed(&self) -> bool {
        self.has_failed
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
        let (Some(leadership), Some(terms)) = (core.leadership, core.terms.current()) else {
            return ctx.reply(caller, Answer::Unavailable);
        };
        let Some(mut doc) = self.document(request, core, env) else {
            ctx.stored(
                StoreEffect::Dropped,
                request.key(),
                request.operation(),
                "the stamp held is at least as high",
            );
            return ctx.reply(caller, Answer::Done);
        };
        let floor = match env.rules.storage.versions {
            Versioning::Clock => Version::from_clock(ctx.wall_time().0),
            Versioning::Epoch => Version::first_of(leadership.epoch),
        };
        self.last_version = self.last_version.next().max(floor);
        doc.version = self.last_version;

        let id = WriteId(self.first.0 + self.pending.len() as u32);
        let (mut unanswered, mut skipped) = (0, RankSet::default());
        let by_state = env.rules.replication.targets == Targets::PublishedState;
        for (follower, node) in core.peers() {
            let is_behind = terms.term(follower) < terms.term(core.rank);
            let is_shown_down = by_state && env.state.replica(core.shard, follower) == ReplicaState::Down;
            if env.is_live(node) && !is_behind && !is_shown_down {
                unanswered += 1;
                let sent =
                    Sent { shard: core.shard, write: id, follower, retries: 0, operation: doc.operation };
                sent.send(doc, leadership.epoch, core, env, ctx);
            } else if by_state || !is_behind {
                // One that is behind will fetch this write when it recovers. Listing it anyway, as
                // Solr does, undoes a recovery that starts while the write is in flight.
                skipped.insert(follower);
            }
        }
        core.disk.store.apply(doc, "as the leader", ctx);
        if let Some(position) = core.disk.store.end_request() {
            unanswered += 1;
            ctx.after_sync(Timer::LeaderSynced { shard: core.shard, write: id, position });
        }
        env.events.push(ReplicaEvent::Took { shard: core.shard, doc, leader: ctx.node() });
        self.pending.push_back(Pending {
            caller,
            doc,
            is_from_client: matches!(request, Request::Client { .. }),
            leadership,
            began: ctx.now(),
            unanswered,
            skipped,
            failed: RankSet::default(),
            has_met_rival: false,
            is_answered: false,
        });
        self.conclude_if_ready(id, core, env, ctx);
    }

    /// The document that a request leaves, less its version. `None` if there is nothing to do.
    #[inline]
    fn document(&self, request: Request, core: &Core, env: &Env) -> Option<Doc> {
        let held = |id| core.disk.store.get(id).copied();
        let next_generation = |held: Option<Doc>| held.map_or(1, |held| held.generation + 1);
        match request {
            Request::Client { verb, key, operation } => {
                let slot = if verb == Verb::Increment { env.rules.slot } else { Slot::SHARED };
                let held = held(DocId(key, slot));
                let body = match (verb, held.map(|held| held.body)) {
                    (Verb::Increment, Some(Body::Count(count))) => Body::Count(count + 1),
                    (Verb::Increment, _) => Body::Count(1),
                    (Verb::Delete, _) => Body::Deleted,
                    _ => Body::Written,
                };
                Some(Doc {
                    key,
                    slot,
                    body,
                    operation,
                    version: Version::default(),
                    generation: next_generation(held),
                    origin: env.site_id,
                })
            }
            Request::Shipped(doc, Merge::Overwrite) => {
                Some(Doc { generation: next_generation(held(doc.id())), ..doc })
            }
            Request::Shipped(doc, Merge::ByStamp) => {
                match held(doc.id()).filter(|held| held.stamp() >= doc.stamp()) {
                    // The winner could still be rolled back, so it is written again before answering.
                    Some(held) => (held.version > self.stable(core)).then_some(held),
                    None => Some(doc),
                }
            }
        }
    }

    #[inline]
    fn get(&mut self, id: WriteId) -> Option<&mut Pending> {
        self.pending.get_mut(id.0.checked_sub(self.first.0)? as usize)
    }

    pub fn retry(&mut self, sent: Sent, core: &Core, env: &Env, ctx: &mut Ctx) {
        if let Some(write) = self.get(sent.write) {
            sent.send(write.doc, write.leadership.epoch, core, env, ctx);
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
        match reply {
            Ok(Reply::Forward(ForwardReply::Stored)) => {}
            Ok(Reply::Forward(ForwardReply::LeaderChanged)) => write.has_met_rival = true,
            Ok(_) | Err(CallError::Refused | CallError::Reset)
                if sent.retries < env.rules.replication.follower_retries =>
            {
                let retries = sent.retries + 1;
                return ctx.after(retry_pause(retries), Timer::ForwardRetry(Sent { retries, ..sent }));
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
        position: Position,
        core: &mut Core,
        env: &mut Env,
        ctx: &mut Ctx,
    ) {
        core.disk.store.synced(position);
        if let Some(write) = self.get(id) {
            write.unanswered -= 1;
            self.conclude_if_ready(id, core, env, ctx);
        }
    }

    /// Leader-initiated recovery: whoever missed the write loses its term before the client hears.
    #[inline]
    fn conclude_if_ready(&mut self, id: WriteId, core: &mut Core, env: &mut Env, ctx: &mut Ctx) {
        let Some(write) = self.get(id).filter(|write| write.unanswered == 0) else { return };
        if write.has_met_rival {
            return self.answer(id, false, core, env, ctx);
        }
        let rules = &env.rules.replication;
        let missed = match rules.lir {
            false => RankSet::default(),
            true if write.failed.is_empty() => write.skipped,
            true if rules.fencing || env.state.leader(core.shard) == Some(ctx.node()) => {
                write.skipped.union(write.failed)
            }
            true => write.skipped,
        };
        let terms = core.terms.current();
        if terms.map_or(missed.is_empty(), |terms| !terms.must_change(core.rank, missed)) {
            return self.answer(id, true, core, env, ctx);
        }
        if !missed.is_empty() && !core.terms.has_work() {
            ctx.announce(REPLICATION, LIR_STARTED, || {
                let nodes: Vec<_> = core
                    .peers()
                    .filter(|peer| missed.contains(peer.0))
                    .map(|peer| peer.1.to_string())
                    .collect();
                format!("{} missed {} on {}", nodes.join(", "), write.doc.operation, core.shard)
            });
        }
        core.terms.request(Change::Demote { write: id, missed, epoch: write.leadership.epoch });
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
        ctx.reply(write.caller, if has_succeeded { Answer::Done } else { Answer::Interrupted });
        if has_succeeded && write.is_from_client {
            ctx.acknowledged(write.leadership.tenure, write.doc.operation, write.began);
        }
        if id.0 == self.first.0 {
            while self.pending.pop_front_if(|oldest| oldest.is_answered).is_some() {
                self.first.0 += 1;
            }
            env.events.push(ReplicaEvent::Stabilised(core.shard));
        }
    }

    pub fn fail_all(&mut self, ctx: &mut Ctx) {
        self.first.0 += self.pending.len() as u32;
        self.has_failed = false;
        for write in self.pending.drain(..).filter(|write| !write.is_answered) {
            ctx.reply(write.caller, Answer::Interrupted);
        }
    }
}
