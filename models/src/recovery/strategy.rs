//! The recovery loop: find the leader, buffer its updates, catch up, replay the buffer, go active.

use super::peer_sync::{PeerSync, SyncKind, window};
use super::{SyncReply, SyncRequest};
use crate::Ctx;
use crate::catalog::{FULL_REPLICATION, PEER_SYNC_SUCCEEDED, RECOVERY_FINISHED, RECOVERY_STARTED};
use crate::replication::{Change, Term};
use crate::solr::{Core, Env, ReplicaState, Waiter, Wake};
use crate::storage::{Epoch, Snapshot, Store, Version};
use crate::wire::{Part, RECOVERY, Ticket, Timer};
use riftsim_sim::{NodeId, ShardId, Span, Time};

const START_INTERVAL: Span = Span::secs(10);
const LEADER_POLL: Span = Span::millis(500);
const PING_TIMEOUT: Span = Span::secs(10);
const BACK_OFF_MAX: Span = Span::secs(60);
const FAILURES_MAX: u32 = 500;
/// The last of the buffer is replayed with incoming updates held back.
const REPLAY_TAIL: usize = 100;

#[derive(Clone)]
enum Phase {
    Idle,
    /// Throttled or backing off, or polling for a leader.
    Seeking,
    Pinging,
    Marking,
    Preparing,
    Pausing,
    Syncing(PeerSync),
    Fetching,
    Copying(Snapshot),
    /// The copy is only complete if the leader lasted to its end.
    Confirming(Snapshot),
    Replaying {
        records: usize,
    },
    Committing,
    Unmarking,
}

#[derive(Clone)]
pub struct Recovery {
    phase: Phase,
    waiter: Waiter,
    reason: &'static str,
    leader: NodeId,
    epoch: Epoch,
    failures: u32,
    last_start: Option<Time>,
    /// The window at load, until a recovery succeeds: later updates may follow a gap.
    window_at_load: Option<Vec<Version>>,
    /// The log has a gap that PeerSync could not see.
    has_gap: bool,
    handled_term: Option<Term>,
}

impl Recovery {
    pub fn new(shard: ShardId, store: &Store, has_gap: bool, env: &Env) -> Recovery {
        Recovery {
            phase: Phase::Idle,
            waiter: Waiter::new(shard, Part::Recovery),
            reason: "",
            leader: NodeId::default(),
            epoch: Epoch::default(),
            failures: 0,
            last_start: None,
            window_at_load: Some(window(store, env.rules.recovery.num_records_to_keep)),
            has_gap,
            handled_term: None,
        }
    }

    pub fn is_under_way(&self) -> bool {
        !matches!(self.phase, Phase::Idle)
    }

    /// Replaces any running recovery, unless that has yet to do anything.
    pub fn request(&mut self, reason: &'static str, ctx: &mut Ctx) {
        if self.failures == 0 && matches!(self.phase, Phase::Seeking | Phase::Pinging) {
            return;
        }
        let delay = self.last_start.map_or(Span::ZERO, |last| last + START_INTERVAL - ctx.now());
        (self.reason, self.failures, self.phase) = (reason, 0, Phase::Seeking);
        self.last_start = Some(ctx.now() + delay);
        self.waiter.sleep(delay, ctx);
    }

    /// Starts one recovery for each term at which the replica is left behind.
    pub fn on_lower_term(&mut self, term: Term, ctx: &mut Ctx) {
        if self.handled_term.replace(term) != Some(term) && !matches!(self.phase, Phase::Marking) {
            self.request("its term is behind", ctx);
        }
    }

    /// The replica keeps buffering, so that its log does not hide the gap.
    pub fn cancel(&mut self) {
        self.phase = Phase::Idle;
        self.waiter.renew();
    }

    pub fn resume(&mut self, ticket: Ticket, wake: Wake, core: &mut Core, env: &mut Env, ctx: &mut Ctx) {
        if !self.waiter.awaits(ticket) {
            return;
        }
        self.phase = match (std::mem::replace(&mut self.phase, Phase::Idle), wake) {
            (Phase::Idle, _) => Phase::Idle,
            (Phase::Seeking, _) => self.seek(core, env, ctx),
            (Phase::Pinging, Wake::Reply(Ok(SyncReply::Leading(epoch)))) => self.mark(epoch, core, env, ctx),
            (Phase::Pinging, _) => {
                if core.state == ReplicaState::Active {
                    core.publish(ReplicaState::Down, env, ctx);
                }
                self.sleep(LEADER_POLL, Phase::Seeking, ctx)
            }
            (Phase::Marking, Wake::Terms(true)) => self.prepare(core, env, ctx),
            (Phase::Preparing, Wake::Reply(Ok(SyncReply::Done))) => {
                self.sleep(env.rules.recovery.stale_state_pause, Phase::Pausing, ctx)
            }
            (Phase::Pausing, _) if self.failures > 0 || self.has_gap => {
                self.fetch("its log cannot be trusted", core, env, ctx)
            }
            (Phase::Pausing, _) => {
                let start = self
                    .window_at_load
                    .clone()
                    .unwrap_or_else(|| window(&core.disk.store, env.rules.recovery.num_records_to_keep));
                Phase::Syncing(PeerSync::start(
                    SyncKind::Recovery { epoch: self.epoch, start },
                    self.leader,
                    &mut self.waiter,
                    env,
                    ctx,
                ))
            }
            (Phase::Syncing(mut sync), Wake::Reply(reply)) => {
                match sync.on_reply(reply, &mut self.waiter, core, env, ctx) {
                    None => Phase::Syncing(sync),
                    Some(Err(reason)) => self.fetch(reason, core, env, ctx),
                    Some(Ok(())) => {
                        ctx.announce(RECOVERY, PEER_SYNC_SUCCEEDED, || {
                            format!("{} from {}", core.shard, self.leader)
                        });
                        self.replay(0, core, env, ctx)
                    }
                }
            }
            (Phase::Fetching, Wake::Reply(Ok(SyncReply::Index(snapshot)))) => {
                self.sleep(env.rules.recovery.copy_time(snapshot.len()), Phase::Copying(snapshot), ctx)
            }
            (Phase::Copying(snapshot), _) => {
                self.waiter.ask(self.leader, SyncRequest::AreYouLeading, PING_TIMEOUT, ctx);
                Phase::Confirming(snapshot)
            }
            (Phase::Confirming(snapshot), Wake::Reply(Ok(SyncReply::Leading(_)))) => {
                core.disk.store.install(snapshot, ctx);
                self.replay(0, core, env, ctx)
            }
            (Phase::Replaying { records }, _) => self.replay(records, core, env, ctx),
            (Phase::Committing, _) => {
                core.disk.store.commit();
                core.terms.request(Change::DoneRecovering(self.epoch, self.waiter.renew()));
                Phase::Unmarking
            }
            (Phase::Unmarking, Wake::Terms(true)) => {
                (self.window_at_load, self.has_gap) = (None, false);
                core.publish(ReplicaState::Active, env, ctx);
                ctx.announce(RECOVERY, RECOVERY_FINISHED, || core.shard.to_string());
                Phase::Idle
            }
            (Phase::Marking | Phase::Unmarking, _) => self.fail("the terms have moved on", core, env, ctx),
            _ => self.fail("the leader declined or did not answer", core, env, ctx),
        };
    }

    fn sleep(&mut self, span: Span, phase: Phase, ctx: &mut Ctx) -> Phase {
        self.waiter.sleep(span, ctx);
        phase
    }

    /// Waiting for a leader uses up no retries.
    fn seek(&mut self, core: &Core, env: &Env, ctx: &mut Ctx) -> Phase {
        let Some(leader) = env.leader(core.shard).filter(|&leader| leader != ctx.node()) else {
            return self.sleep(LEADER_POLL, Phase::Seeking, ctx);
        };
        self.leader = leader;
        self.waiter.ask(leader, SyncRequest::AreYouLeading, PING_TIMEOUT, ctx);
        Phase::Pinging
    }

    fn mark(&mut self, epoch: Epoch, core: &mut Core, env: &Env, ctx: &mut Ctx) -> Phase {
        self.epoch = epoch;
        // Buffering while still fit to lead is how Solr can elect a replica that lacks writes.
        if !env.rules.recovery.always_mark {
            core.set_buffering(true, ctx);
        }
        core.terms.request(Change::StartRecovering(epoch, self.waiter.renew()));
        Phase::Marking
    }

    fn prepare(&mut self, core: &mut Core, env: &mut Env, ctx: &mut Ctx) -> Phase {
        if env.rules.recovery.always_mark {
            core.set_buffering(true, ctx);
        }
        core.publish(ReplicaState::Recovering, env, ctx);
        if self.failures == 0 {
            ctx.announce(RECOVERY, RECOVERY_STARTED, || {
                format!("{} from {}, because {}", core.shard, self.leader, self.reason)
            });
        }
        let terms_seen = core.terms.versioned().map(|terms| terms.1).unwrap_or_default();
        self.waiter.ask(
            self.leader,
            SyncRequest::Prepare(self.epoch, terms_seen),
            env.rules.recovery.prep_recovery_timeout,
            ctx,
        );
        Phase::Preparing
    }

    fn fetch(&mut self, reason: &str, core: &Core, env: &Env, ctx: &mut Ctx) -> Phase {
        ctx.announce(RECOVERY, FULL_REPLICATION, || {
            format!("{} from {}; no PeerSync, as {reason}", core.shard, self.leader)
        });
        self.waiter.ask(
            self.leader,
            SyncRequest::Index(self.epoch),
            env.rules.replication.update_timeout,
            ctx,
        );
        Phase::Fetching
    }

    /// Applies the records whose time has been spent. More arrive meanwhile, perhaps faster.
    fn replay(&mut self, records: usize, core: &mut Core, env: &Env, ctx: &mut Ctx) -> Phase {
        let buffer = core.buffer.get_or_insert_default();
        let left = buffer.len() - records;
        for doc in buffer.drain(..if left > REPLAY_TAIL { records } else { records + left }) {
            core.disk.store.apply_if_newer(doc, "replayed from the recovery buffer", ctx);
        }
        if left > REPLAY_TAIL {
            return self.sleep(
                env.rules.recovery.replay_time(left as u64),
                Phase::Replaying { records: left },
                ctx,
            );
        }
        core.set_buffering(false, ctx);
        ctx.after_sync(Timer::Replica(self.waiter.renew()));
        Phase::Committing
    }

    fn fail(&mut self, reason: &str, core: &mut Core, env: &mut Env, ctx: &mut Ctx) -> Phase {
        self.failures += 1;
        ctx.note(RECOVERY, || format!("attempt {} to recover {} fails: {reason}", self.failures, core.shard));
        if self.failures == FAILURES_MAX {
            core.publish(ReplicaState::RecoveryFailed, env, ctx);
            return Phase::Idle;
        }
        self.sleep(Span::secs(1 << self.failures.min(6)).min(BACK_OFF_MAX), Phase::Seeking, ctx)
    }
}
