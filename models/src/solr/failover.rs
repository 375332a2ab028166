//! AutoAddReplica: the Overseer gives a lost replica's directory on shared storage to another node.

use super::env::Env;
use super::state::{ReplicaState, StateChange};
use crate::Ctx;
use crate::catalog::REPLICA_REASSIGNED;
use crate::wire::RECOVERY;
use riftsim_sim::{NodeId, Span, Time};
use std::collections::BTreeMap;

pub(super) const SCAN_INTERVAL: Span = Span::secs(10);

/// When each node was first seen with a bad replica. That it came back in between is not noticed.
#[derive(Clone, Default)]
pub(super) struct Failover(BTreeMap<NodeId, Time>);

impl Failover {
    pub fn scan(&mut self, wait: Span, env: &mut Env, ctx: &mut Ctx) {
        let now = ctx.now();
        self.0.retain(|_, first_seen| now - *first_seen <= wait * 2 + SCAN_INTERVAL);
        let state = env.state.clone();
        for (shard, listing) in state.listings() {
            let is_bad = !env.is_live(listing.node) || listing.state == ReplicaState::RecoveryFailed;
            if is_bad
                && now - *self.0.entry(listing.node).or_insert(now) >= wait
                && let Some(heir) = env.least_loaded(shard)
            {
                ctx.announce(RECOVERY, REPLICA_REASSIGNED, || {
                    format!("{shard}, from {} to {heir}", listing.node)
                });
                env.publish(shard, StateChange::Reassign(listing.rank, heir), None, ctx);
            }
        }
    }
}
