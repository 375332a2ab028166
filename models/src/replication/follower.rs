//! A follower's side of the write path.

use crate::Ctx;
use crate::solr::{Core, Env, ReplicaEvent, SyncWaiter};
use crate::storage::{Doc, Epoch};
use riftsim_sim::{Caller, ShardId, StoreEffect};

#[derive(Clone, Copy, Debug)]
pub struct Forward {
    pub shard: ShardId,
    pub epoch: Epoch,
    pub doc: Doc,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ForwardReply {
    Stored,
    Declined,
    /// The follower believes that it leads.
    LeaderChanged,
}

impl Forward {
    /// Without fencing, a follower never checks who sent an update.
    #[inline]
    pub fn receive(self, leader: Caller, is_claiming: bool, core: &mut Core, env: &mut Env, ctx: &mut Ctx) {
        let Forward { shard, epoch, doc } = self;
        if core.leadership.is_some() {
            ctx.stored(StoreEffect::Dropped, doc.key, doc.operation, "this replica leads the shard");
            return ctx.reply(leader, ForwardReply::LeaderChanged);
        }
        let is_current =
            || core.disk.is_known_to_terms && core.terms.current().is_some_and(|terms| terms.epoch <= epoch);
        if env.rules.replication.fencing && (is_claiming || !is_current()) {
            ctx.stored(StoreEffect::Dropped, doc.key, doc.operation, "the sender may no longer lead");
            return ctx.reply(leader, ForwardReply::Declined);
        }
        env.events.push(ReplicaEvent::Took { shard, doc, leader: leader.node() });
        if let Some(buffer) = &mut core.buffer {
            buffer.push(doc);
            core.disk.has_buffer_file = true;
            return ctx.reply(leader, ForwardReply::Stored);
        }
        core.disk.store.apply_if_newer(doc, "forwarded by the leader", ctx);
        if !core.end_request(SyncWaiter::Leader(leader), ctx) {
            ctx.reply(leader, ForwardReply::Stored);
        }
    }
}
