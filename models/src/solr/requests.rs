//! What a data node does with a request from a client or a link.

use super::core::Core;
use super::env::Env;
use super::node::DataNode;
use super::state::ReplicaState;
use crate::Ctx;
use crate::replication::{Answer, Request, WritePath};
use riftsim_sim::{Caller, ShardId, Verb};

impl DataNode {
    /// Serves the request here, or relays it to the shard's leader.
    #[inline]
    pub(super) fn on_request(&mut self, caller: Caller, request: Request, ctx: &mut Ctx) {
        let shard = self.env.site().shard_of(request.key());
        let is_local = match request.verb() {
            Verb::Commit => return self.errands.broadcast(caller, request, &self.env, ctx),
            Verb::Read => {
                self.replicas.get(shard).is_some_and(|replica| replica.core.state == ReplicaState::Active)
            }
            _ => self.refuses_updates(ctx) || self.env.leader(shard) == Some(ctx.node()),
        };
        if is_local {
            self.serve(caller, request, ctx);
        } else {
            self.errands.relay(caller, request, &self.env, ctx);
        }
    }

    #[inline]
    pub(super) fn serve(&mut self, caller: Caller, request: Request, ctx: &mut Ctx) {
        let shard = self.env.site().shard_of(request.key());
        let core = self.replicas.get(shard).map(|replica| &replica.core);
        let answer = match (request.verb(), core) {
            (Verb::Commit, _) => {
                let cores = self.replicas.0.iter_mut().map(|replica| &mut replica.core);
                cores.filter(|core| core.buffer.is_none()).for_each(|core| core.disk.store.commit());
                Answer::Done
            }
            (Verb::Read, Some(core)) if core.state == ReplicaState::Active => {
                Answer::Found(core.disk.store.value(request.key()))
            }
            (_, Some(core)) if core.leadership.is_some() && !self.refuses_updates(ctx) => {
                return self.with_writes(shard, ctx, |writes, core, env, ctx| {
                    writes.begin(caller, request, core, env, ctx)
                });
            }
            _ => Answer::Unavailable,
        };
        ctx.reply(caller, answer);
    }

    #[inline]
    fn refuses_updates(&self, ctx: &Ctx) -> bool {
        self.env.live.is_none() || self.env.session.is_likely_expired(ctx.now())
    }

    /// Most writes need nothing of the other parts; those that change terms or fail do.
    #[inline]
    pub(super) fn with_writes(
        &mut self,
        shard: ShardId,
        ctx: &mut Ctx,
        act: impl FnOnce(&mut WritePath, &mut Core, &mut Env, &mut Ctx),
    ) {
        let replica = self.replicas.hosted(shard);
        act(&mut replica.writes, &mut replica.core, &mut self.env, ctx);
        if replica.core.terms.has_work() || replica.writes.has_failed() {
            replica.reconcile(&mut self.env, ctx);
        }
    }
}
