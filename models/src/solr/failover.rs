//! AutoAddReplica: the Overseer gives a lost replica's directory on shared storage to another node.

use super::env::Env;
use super::state::{ClusterState, Listing, ReplicaState, StateChange};
use crate::Ctx;
use crate::catalog::REPLICA_REASSIGNED;
use crate::wire::RECOVERY;
use riftsim_sim::{NodeId, Span, Time};
use std::collections::BTreeMap;

pub(super) const SCAN_INTERVAL: Span = Span::secs(10);
const MEMORY: Span = Span::secs(60);

/// When each node was first seen with a bad replica. That it came back in between is not noticed.
#[derive(Clone, Default)]
pub(super) struct Failover(BTreeMap<NodeId, Time>);

impl Failover {
    pub fn scan(&mut self, wait: Span, env: &mut Env, ctx: &mut Ctx) {
        let now = ctx.now();
        self.0.retain(|_, first_seen| now - *first_seen < MEMORY.max(wait * 2));
        let (state, mut planned) = (env.state.clone(), ClusterState::clone(&env.state));
        for (shard, listing) in state.listings() {
            let is_good = |listing: &&Listing| {
                env.is_live(listing.node) && listing.state != ReplicaState::RecoveryFailed
            };
            let is_short =
                planned.replicas(shard).iter().filter(is_good).count() < env.site().replicas(shard).len();
            if is_short
                && !is_good(&listing)
                && now - *self.0.entry(listing.node).or_insert(now) >= wait
                && let Some(heir) = planned.least_loaded(shard, env.live_nodes())
            {
                ctx.announce(RECOVERY, REPLICA_REASSIGNED, || {
                    format!("{shard}, from {} to {heir}", listing.node)
                });
                planned.apply(shard, StateChange::Reassign(listing.rank, heir));
                env.publish(shard, StateChange::Reassign(listing.rank, heir), None, ctx);
            }
        }
    }
}
