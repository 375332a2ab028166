//! The router for one replica: it joins the election, the write path, the terms and recovery.

use super::core::{Core, Leadership, Rank, ReplicaDisk};
use super::env::{Env, ReplicaEvent};
use super::state::ReplicaState;
use super::wait::Wake;
use crate::Ctx;
use crate::election::{Election, ElectionOutcome};
use crate::recovery::{Donor, Recovery, SyncRequest};
use crate::replication::{Change, TermKeeper, WritePath};
use crate::storage::{Epoch, SyncLevel};
use crate::wire::{Continuation, ELECTION, Part, Timer};
use riftsim_sim::{Caller, Office, ShardId};

#[derive(Clone)]
pub(super) struct Replica {
    pub core: Core,
    pub election: Election,
    pub writes: WritePath,
    pub recovery: Recovery,
    donor: Donor,
    is_loaded: bool,
}

impl Replica {
    /// The replica takes no part until it has replayed its log.
    pub fn load(shard: ShardId, rank: Rank, disk: ReplicaDisk, env: &Env, ctx: &mut Ctx) -> Replica {
        ctx.after(env.rules.recovery.replay_time(disk.store.uncommitted()), Timer::Loaded(shard));
        let nodes = env.site().replicas(shard);
        let terms = TermKeeper::new(shard, rank, nodes.len());
        Replica {
            recovery: Recovery::new(shard, &disk.store, disk.has_buffer_file, env),
            core: Core {
                shard,
                rank,
                nodes: nodes.into(),
                disk,
                terms,
                state: ReplicaState::Down,
                leadership: None,
                buffer: None,
            },
            election: Election::new(shard),
            writes: WritePath::default(),
            donor: Donor::new(shard),
            is_loaded: false,
        }
    }

    pub fn on_loaded(&mut self, env: &mut Env, ctx: &mut Ctx) {
        self.core.disk.store.commit();
        self.is_loaded = true;
        self.reconcile(env, ctx);
    }

    pub fn register(&mut self, env: &mut Env, ctx: &mut Ctx) {
        self.core.publish(ReplicaState::Down, env, ctx);
        self.core.terms.open(env, ctx);
        if !self.core.disk.is_known_to_terms {
            self.core.terms.request(Change::Register);
        }
    }

    pub fn resume(
        &mut self,
        Continuation { part, ticket, .. }: Continuation,
        wake: Wake,
        env: &mut Env,
        ctx: &mut Ctx,
    ) {
        match part {
            Part::Election => {
                let outcome = self.election.resume(ticket, wake, &mut self.core, env, ctx);
                self.on_election(outcome, env, ctx);
            }
            Part::Recovery => self.recovery.resume(ticket, wake, &mut self.core, env, ctx),
            Part::PromptedSync => self.donor.resume(ticket, wake, &mut self.core, env, ctx),
        }
        self.reconcile(env, ctx);
    }

    pub fn on_sync_request(&mut self, caller: Caller, request: SyncRequest, env: &mut Env, ctx: &mut Ctx) {
        if matches!(request, SyncRequest::Recover)
            && self.election.is_taking_part()
            && self.core.leadership.is_none()
        {
            self.recovery.request("the new leader asked it to", ctx);
        }
        self.donor.serve(caller, request, &mut self.core, env, ctx);
    }

    pub fn on_election(&mut self, outcome: Option<ElectionOutcome>, env: &mut Env, ctx: &mut Ctx) {
        match outcome {
            Some(ElectionOutcome::Standing) => self.recovery.cancel(),
            Some(ElectionOutcome::Rejoined) => self.recovery.request("it could not become leader", ctx),
            Some(ElectionOutcome::Won(epoch)) => self.lead(epoch, env, ctx),
            None => {}
        }
    }

    /// Brings every part in line with the session, the view and the terms.
    pub fn reconcile(&mut self, env: &mut Env, ctx: &mut Ctx) {
        self.advance_terms(env, ctx);
        let terms = self.core.terms.current().filter(|_| self.core.disk.is_known_to_terms);
        let Some(terms) = terms.filter(|_| self.is_loaded && env.is_registered && env.live.is_some()) else {
            return self.withdraw(env, ctx);
        };
        let is_fenced = |leadership: Leadership| terms.epoch != leadership.epoch || self.writes.has_failed();
        match self.core.leadership {
            Some(leadership) if env.rules.replication.fencing && is_fenced(leadership) => {
                self.resign("it can no longer complete writes", env, ctx);
                let outcome = self.election.rejoin(env, ctx);
                self.on_election(Some(outcome), env, ctx);
            }
            Some(_) => {}
            None if !self.election.is_taking_part() => {
                self.election.enter(&self.core, env, ctx);
                self.recovery.request("it has registered", ctx);
            }
            None if terms.is_behind(self.core.rank) => {
                self.recovery.on_lower_term(terms.term(self.core.rank), ctx)
            }
            None => {}
        }
        self.donor.answer_preparations(&self.core, env, ctx);
    }

    fn advance_terms(&mut self, env: &mut Env, ctx: &mut Ctx) {
        while let Some((change, has_succeeded)) = self.core.terms.advance(env, ctx) {
            match change {
                Change::Register => self.core.disk.is_known_to_terms = has_succeeded,
                Change::Demote { write, .. } => {
                    self.writes.answer(write, has_succeeded, &self.core, env, ctx)
                }
                Change::StartRecovering(_, then) | Change::DoneRecovering(_, then) => {
                    self.recovery.resume(then.ticket, Wake::Terms(has_succeeded), &mut self.core, env, ctx);
                }
            }
        }
    }

    fn lead(&mut self, epoch: Epoch, env: &mut Env, ctx: &mut Ctx) {
        self.recovery.cancel();
        self.core.set_buffering(false, ctx);
        if env.rules.storage.sync == SyncLevel::Fsync {
            // Everything it holds is about to count as safe.
            self.core.disk.store.commit();
        }
        self.core.leadership =
            Some(Leadership { tenure: ctx.elected(Office::Leader(self.core.shard)), epoch });
        self.core.publish(ReplicaState::Active, env, ctx);
        env.events.push(ReplicaEvent::Elected(self.core.shard));
    }

    fn resign(&mut self, reason: &str, env: &mut Env, ctx: &mut Ctx) {
        if self.core.leadership.take().is_some() {
            ctx.note(ELECTION, || format!("stops leading {}: {reason}", self.core.shard));
            if env.rules.replication.fencing {
                self.writes.fail_all(ctx);
            }
            env.events.push(ReplicaEvent::Deposed(self.core.shard));
        }
    }

    fn withdraw(&mut self, env: &mut Env, ctx: &mut Ctx) {
        if self.election.is_taking_part() {
            self.resign(
                if env.is_registered { "it is not a cluster member" } else { "its session expired" },
                env,
                ctx,
            );
            self.election.leave(env, ctx);
            self.recovery.cancel();
            self.core.publish(ReplicaState::Down, env, ctx);
            self.donor.answer_preparations(&self.core, env, ctx);
        }
    }
}
