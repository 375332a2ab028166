//! A replica's answers to the recoveries and elections of others.

use super::peer_sync::{PeerSync, SyncKind, window};
use super::{SyncReply, SyncRequest};
use crate::Ctx;
use crate::replication::Targets;
use crate::solr::{Core, Env, Listing, ReplicaState, Waiter, Wake};
use crate::storage::{Epoch, Version};
use crate::wire::{ELECTION, Part, Ticket};
use crate::zookeeper::ZnodeVersion;
use riftsim_sim::{Caller, ShardId, Span};

#[derive(Clone)]
pub struct Donor {
    /// PrepRecovery requests that await the leader's view, with the terms each asker has seen.
    preparations: Vec<(Caller, ZnodeVersion)>,
    prompted: Option<(Caller, PeerSync)>,
    waiter: Waiter,
    poll: Waiter,
}

fn reply(caller: Caller, reply: SyncReply, ctx: &mut Ctx) {
    ctx.reply(caller, Box::new(reply));
}

impl Donor {
    pub fn new(shard: ShardId, env: &Env) -> Donor {
        Donor {
            preparations: Vec::new(),
            prompted: None,
            waiter: Waiter::new(shard, Part::PromptedSync, env),
            poll: Waiter::new(shard, Part::Preparing, env),
        }
    }

    pub fn serve(&mut self, caller: Caller, request: SyncRequest, core: &mut Core, env: &Env, ctx: &mut Ctx) {
        let leading = core.leadership.map(|leadership| leadership.epoch);
        let is_stale = |epoch: Epoch| env.rules.replication.fencing && leading != Some(epoch);
        let store = &mut core.disk.store;
        let answer = match request {
            SyncRequest::Prepare(epoch, _)
            | SyncRequest::Index(epoch)
            | SyncRequest::LastCommit { epoch, .. }
            | SyncRequest::Versions { epoch: Some(epoch), .. }
            | SyncRequest::Updates { epoch: Some(epoch), .. }
                if is_stale(epoch) =>
            {
                SyncReply::Declined
            }
            SyncRequest::AreYouLeading => leading.map_or(SyncReply::Declined, SyncReply::Leading),
            SyncRequest::Prepare(_, terms_seen) => {
                self.preparations.retain(|earlier| earlier.0.node() != caller.node());
                self.preparations.push((caller, terms_seen));
                return self.answer_preparations(core, env, ctx);
            }
            SyncRequest::Versions { window: records, .. } => {
                SyncReply::Versions(window(store, records), store.fingerprint(Version::MAX))
            }
            SyncRequest::Updates { mut versions, fingerprint_up_to, .. } => {
                versions.sort_unstable();
                let docs = store.recent(usize::MAX).filter(|doc| {
                    versions.binary_search(&doc.version).is_ok()
                        || (doc.is_query() && versions.first() < Some(&doc.version))
                });
                SyncReply::Updates(docs.copied().collect(), store.fingerprint(fingerprint_up_to))
            }
            SyncRequest::Index(_) => {
                core.commit(ctx);
                SyncReply::Index(core.disk.store.committed_index())
            }
            SyncRequest::LastCommit { .. } if leading.is_none() => SyncReply::Declined,
            SyncRequest::LastCommit { held, .. } if held == Some(store.committed()) => SyncReply::Done,
            SyncRequest::LastCommit { .. } => SyncReply::Commit(store.committed(), store.committed_index()),
            SyncRequest::SyncFromMe if core.buffer.is_some() || self.prompted.is_some() => {
                SyncReply::Declined
            }
            SyncRequest::SyncFromMe => {
                self.prompted = Some((
                    caller,
                    PeerSync::start(SyncKind::Prompted, caller.node(), &mut self.waiter, env, ctx),
                ));
                return;
            }
            SyncRequest::Recover | SyncRequest::PrepareToLead => SyncReply::Done,
        };
        reply(caller, answer, ctx);
    }

    pub fn on_view_change(&mut self, core: &Core, env: &Env, ctx: &mut Ctx) {
        if env.rules.recovery.prep_recovery_poll == Span::ZERO {
            self.answer_preparations(core, env, ctx);
        }
    }

    /// A leader that polls can miss a state that comes and goes between two looks.
    pub fn resume_polling(&mut self, ticket: Ticket, core: &Core, env: &Env, ctx: &mut Ctx) {
        if self.poll.awaits(ticket) {
            self.answer_preparations(core, env, ctx);
        }
    }

    /// Lets a recovery go ahead once every later write will be forwarded to it.
    fn answer_preparations(&mut self, core: &Core, env: &Env, ctx: &mut Ctx) {
        self.preparations.retain(|&(caller, terms_seen)| {
            let (Some(_), Some((terms, version))) = (core.leadership, core.terms.versioned()) else {
                reply(caller, SyncReply::Declined, ctx);
                return false;
            };
            let Some(&Listing { rank, state, .. }) = env.state.on_node(core.shard, caller.node()) else {
                return true;
            };
            let by_state = env.rules.replication.targets == Targets::PublishedState;
            let is_shown = !by_state
                || (state == ReplicaState::Recovering && core.last_published == ReplicaState::Active);
            let is_ready = version >= terms_seen && env.is_live(caller.node()) && is_shown;
            if is_ready {
                reply(
                    caller,
                    if by_state || !terms.is_behind(rank) { SyncReply::Done } else { SyncReply::Declined },
                    ctx,
                );
            }
            !is_ready
        });
        if !self.preparations.is_empty() && env.rules.recovery.prep_recovery_poll > Span::ZERO {
            self.poll.sleep(env.rules.recovery.prep_recovery_poll, ctx);
        }
    }

    pub fn resume_sync(&mut self, ticket: Ticket, wake: Wake, core: &mut Core, env: &Env, ctx: &mut Ctx) {
        if let (Some((candidate, sync)), Wake::Reply(answer), true) =
            (&mut self.prompted, wake, self.waiter.awaits(ticket))
            && let Some(verdict) = sync.on_reply(answer, &mut self.waiter, core, env, ctx)
        {
            if let Err(reason) = verdict {
                ctx.note(ELECTION, || format!("cannot sync {} from the candidate: {reason}", core.shard));
            }
            reply(*candidate, verdict.map_or(SyncReply::Declined, |()| SyncReply::Done), ctx);
            self.prompted = None;
        }
    }
}
