//! What a data node does with a request from a client or a link.

use super::node::DataNode;
use super::operator::Command;
use super::state::ReplicaState;
use crate::Ctx;
use crate::replication::{Answer, Options, Request};
use crate::storage::{DocId, Slot};
use crate::wire::Message;
use riftsim_sim::{Caller, ShardId, Verb};

impl DataNode {
    /// Serves the request here, or relays it to the shard's leader.
    #[inline]
    pub(super) fn on_request(&mut self, caller: Caller, request: Request, ctx: &mut Ctx) {
        let shard = request.shard(self.env.site());
        let is_local = match request.verb() {
            Verb::Commit if self.refuses_updates(ctx) => return ctx.reply(caller, Answer::Unavailable),
            Verb::Commit => {
                let live = self.env.live_nodes();
                return self.errands.fan_out(
                    caller,
                    live.map(|node| (node, Message::Relayed(request))),
                    request,
                    &self.env,
                    ctx,
                );
            }
            Verb::Read => self.answers_reads(shard),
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
        let shard = request.shard(self.env.site());
        let answer = match (request.verb(), self.replicas.get(shard).map(|replica| &replica.core)) {
            (Verb::Commit, _) => {
                let cores = self
                    .replicas
                    .0
                    .iter_mut()
                    .filter(|replica| replica.is_loaded())
                    .map(|replica| &mut replica.core);
                let indexing = cores.filter(|core| core.builds_own_index());
                indexing.filter(|core| core.buffer.is_none()).for_each(|core| core.commit(ctx));
                Answer::Done
            }
            (Verb::Read, Some(core)) if self.answers_reads(shard) => {
                let (store, key) = (&core.disk.store, request.key());
                let held =
                    store.get(DocId(key, if key.is_counter() { self.env.rules.slot } else { Slot::SHARED }));
                Answer::Found(store.value(key), held.map(|doc| doc.version).unwrap_or_default())
            }
            (Verb::Read, _) => Answer::Unavailable,
            (_, Some(core)) if core.leadership.is_some() && !self.refuses_updates(ctx) => {
                return self.with_replica(shard, ctx, |replica, env, ctx| {
                    replica.writes.begin(caller, request, &mut replica.core, env, ctx)
                });
            }
            _ => Answer::Unavailable,
        };
        ctx.reply(caller, answer);
    }

    pub(super) fn on_command(&mut self, caller: Caller, shard: ShardId, command: Command, ctx: &mut Ctx) {
        let (env, node) = (&mut self.env, ctx.node());
        match command {
            _ if shard.index() >= env.site().shards.len() => ctx.reply(caller, Answer::Unavailable),
            Command::ForceLeader => self.operator.force_leader(caller, shard, env, ctx),
            Command::AddReplica(node, kind) => self.operator.add(caller, shard, node, kind, env, ctx),
            Command::MoveReplica { from, to } => {
                self.operator.move_replica(caller, shard, from, to, env, ctx)
            }
            Command::DeleteByQuery { first, last, operation } => {
                let by_id =
                    |key| Request::Client { verb: Verb::Delete, key, operation, options: Options::default() };
                let parts: Vec<_> = match env.rules.replication.expand_delete_by_query {
                    true => first.through(last).map(by_id).collect(),
                    false => env
                        .site()
                        .shard_ids()
                        .map(|shard| Request::Query { shard, first, last, operation })
                        .collect(),
                };
                self.errands.fan_out(
                    caller,
                    parts.iter().map(|&part| (node, Message::Request(part))),
                    parts[0],
                    env,
                    ctx,
                );
            }
        }
    }

    /// It goes by what it last published, so a replica that its leader has given up on still does.
    #[inline]
    fn answers_reads(&self, shard: ShardId) -> bool {
        self.replicas
            .get(shard)
            .is_some_and(|replica| replica.is_loaded() && replica.core.last_published == ReplicaState::Active)
    }

    #[inline]
    fn refuses_updates(&self, ctx: &Ctx) -> bool {
        self.env.live.is_none() || self.env.session.is_likely_expired(ctx.now())
    }
}
