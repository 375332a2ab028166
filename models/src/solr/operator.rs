//! The Collections API. A node queues the change, and answers once its cached state shows it.

use super::env::Env;
use super::state::{ReplicaState, ReplicaType, StateChange};
use crate::Ctx;
use crate::recovery::SyncRequest;
use crate::replication::{Answer, Flag};
use crate::wire::Message;
use riftsim_sim::{Caller, Key, NodeId, OperationId, ShardId};

#[derive(Clone, Copy, Debug)]
pub enum Command {
    ForceLeader,
    /// With no node named, on the least loaded.
    AddReplica(Option<NodeId>, ReplicaType),
    MoveReplica {
        from: NodeId,
        to: Option<NodeId>,
    },
    DeleteByQuery {
        first: Key,
        last: Key,
        operation: OperationId,
    },
}

#[derive(Clone, Copy)]
enum Goal {
    Led,
    Listed(NodeId),
    /// Then the other replica is removed.
    ActiveInPlaceOf {
        new: NodeId,
        old: NodeId,
    },
    Unlisted(NodeId),
}

#[derive(Clone, Default)]
pub(super) struct Operator(Vec<(Caller, ShardId, Goal)>);

impl Operator {
    pub fn force_leader(&mut self, caller: Caller, shard: ShardId, env: &mut Env, ctx: &mut Ctx) {
        if has_active_leader(shard, env) || !env.session.is_connected() {
            return ctx.reply(caller, Answer::Unavailable);
        }
        for listing in env.state.replicas(shard).to_vec() {
            Flag::set(shard, listing.rank, None, env, ctx);
            if env.is_live(listing.node) {
                ctx.send(listing.node, Message::Sync(shard, Box::new(SyncRequest::PrepareToLead)));
            }
        }
        self.0.push((caller, shard, Goal::Led));
    }

    pub fn add(
        &mut self,
        caller: Caller,
        shard: ShardId,
        node: Option<NodeId>,
        kind: ReplicaType,
        env: &mut Env,
        ctx: &mut Ctx,
    ) {
        let Some(new) = destination(shard, node, env) else { return ctx.reply(caller, Answer::Unavailable) };
        env.publish(shard, StateChange::Add(new, kind), None, ctx);
        self.0.push((caller, shard, Goal::Listed(new)));
    }

    /// Adds a replica of the same type, waits for it to be active, and removes the old one.
    pub fn move_replica(
        &mut self,
        caller: Caller,
        shard: ShardId,
        old: NodeId,
        to: Option<NodeId>,
        env: &mut Env,
        ctx: &mut Ctx,
    ) {
        let (Some(listing), Some(new)) = (env.state.on_node(shard, old), destination(shard, to, env)) else {
            return ctx.reply(caller, Answer::Unavailable);
        };
        // On shared storage, a replica whose node is gone has nothing to copy and its files to keep.
        let (change, goal) = if env.file_system.is_some() && !env.is_live(old) {
            (StateChange::Reassign(listing.rank, new), Goal::Listed(new))
        } else {
            (StateChange::Add(new, listing.kind), Goal::ActiveInPlaceOf { new, old })
        };
        env.publish(shard, change, None, ctx);
        self.0.push((caller, shard, goal));
    }

    pub fn on_view_change(&mut self, env: &mut Env, ctx: &mut Ctx) {
        self.0.retain_mut(|(caller, shard, goal)| {
            let state_on = |node| env.state.on_node(*shard, node).map(|listing| listing.state);
            let is_met = match *goal {
                Goal::Led => has_active_leader(*shard, env),
                Goal::Listed(node) => state_on(node).is_some(),
                Goal::Unlisted(node) => state_on(node).is_none(),
                Goal::ActiveInPlaceOf { new, old } => {
                    if state_on(new) == Some(ReplicaState::Active) && env.is_live(new) {
                        env.publish(*shard, StateChange::Remove(old), None, ctx);
                        *goal = Goal::Unlisted(old);
                    }
                    false
                }
            };
            if is_met {
                ctx.reply(*caller, Answer::Done);
            }
            !is_met
        });
    }
}

/// The node asked for or else the least loaded, if it can take a replica now.
fn destination(shard: ShardId, asked: Option<NodeId>, env: &Env) -> Option<NodeId> {
    let candidates = env
        .live_nodes()
        .filter(|&node| env.session.is_connected() && asked.is_none_or(|asked| asked == node));
    env.state.least_loaded(shard, candidates)
}

fn has_active_leader(shard: ShardId, env: &Env) -> bool {
    let listing = env.leader(shard).and_then(|leader| env.state.on_node(shard, leader));
    listing.is_some_and(|listing| listing.state == ReplicaState::Active)
}
