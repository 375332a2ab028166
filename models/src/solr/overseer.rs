//! The Overseer: one elected node applies queued changes to the cluster state, in batches.

use super::env::Env;
use super::failover::{Failover, SCAN_INTERVAL};
use super::state::ClusterState;
use crate::Ctx;
use crate::wire::{Ticket, Timer};
use crate::zookeeper::{
    Awaiter, Data, Folder, Name, Path, Queue, Response, Session, Write, Znode, ZnodeVersion,
};
use riftsim_sim::{Span, Time};
use std::sync::Arc;

const IDLE_FLUSH: Span = Span::millis(100);
const BUSY_FLUSH: Span = Span::secs(2);

#[derive(Clone)]
struct Work {
    state: ClusterState,
    version: ZnodeVersion,
    /// The last message asked for.
    fetched: Option<Name>,
    /// Applied to `state`, and still in the queue in case this node dies.
    batch: Vec<Name>,
    last_message: Time,
    last_write: Time,
    failover: Failover,
}

#[derive(Clone)]
pub(super) struct Overseer {
    pub queue: Queue,
    work: Option<Work>,
    ticket: Ticket,
}

impl Overseer {
    pub fn new() -> Overseer {
        Overseer { queue: Queue::new(Folder::OverseerElection), work: None, ticket: Ticket::default() }
    }

    pub fn is_in_office(&self) -> bool {
        self.work.is_some()
    }

    /// Starts from what ZooKeeper holds, replaying any messages that a predecessor left.
    pub fn take_office(&mut self, env: &mut Env, ctx: &mut Ctx) {
        let session = &mut env.session;
        self.work = Some(Work {
            state: ClusterState::clone(&env.rules.initial_state),
            version: ZnodeVersion::default(),
            fetched: None,
            batch: Vec::new(),
            last_message: Time::default(),
            last_write: Time::default(),
            failover: Failover::default(),
        });
        session.get(
            Path::Folder(Folder::ClusterState),
            false,
            Awaiter::Overseer(self.ticket.renew(), None),
            ctx,
        );
        self.on_watch(session, ctx);
        if env.rules.recovery.failover_wait.is_some() {
            ctx.after(SCAN_INTERVAL, Timer::FailoverScan(self.ticket));
        }
    }

    pub fn scan(&mut self, ticket: Ticket, env: &mut Env, ctx: &mut Ctx) {
        if let (Some(work), Some(wait), true) =
            (&mut self.work, env.rules.recovery.failover_wait, ticket == self.ticket)
        {
            work.failover.scan(wait, env, ctx);
            ctx.after(SCAN_INTERVAL, Timer::FailoverScan(ticket));
        }
    }

    pub fn leave_office(&mut self, env: &mut Env, ctx: &mut Ctx) {
        self.work = None;
        self.queue.leave(&mut env.session, ctx);
    }

    pub fn on_watch(&mut self, session: &mut Session, ctx: &mut Ctx) {
        if self.is_in_office() {
            session.list(Folder::OverseerQueue, true, Awaiter::Overseer(self.ticket, None), ctx);
        }
    }

    pub fn on_response(
        &mut self,
        ticket: Ticket,
        message: Option<Name>,
        response: Response,
        env: &mut Env,
        ctx: &mut Ctx,
    ) {
        let session = &mut env.session;
        let Some(work) = self.work.as_mut().filter(|_| ticket == self.ticket) else { return };
        match (response, message) {
            (Response::Children(names), _) => {
                for name in names {
                    if work.fetched < Some(name) {
                        work.fetched = Some(name);
                        session.get(
                            Path::Child(Folder::OverseerQueue, name),
                            false,
                            Awaiter::Overseer(ticket, Some(name)),
                            ctx,
                        );
                    }
                }
            }
            (Response::Found(Some(Znode { data: Data::StateChange(shard, change), .. })), Some(name)) => {
                work.state.apply(shard, change);
                work.batch.push(name);
                work.last_message = ctx.now();
                ctx.after(IDLE_FLUSH, Timer::OverseerFlush(ticket));
                self.flush_if_due(ticket, session, ctx);
            }
            (Response::Found(Some(Znode { data, version, .. })), None) => {
                work.version = version;
                if let Data::ClusterState(state) = data {
                    work.state = ClusterState::clone(&state);
                }
            }
            (Response::Written(Err(_)), _) => self.take_office(env, ctx),
            _ => {}
        }
    }

    pub fn flush_if_due(&mut self, ticket: Ticket, session: &mut Session, ctx: &mut Ctx) {
        let Some(work) = self.work.as_mut().filter(|work| ticket == self.ticket && !work.batch.is_empty())
        else {
            return;
        };
        if ctx.now() - work.last_message >= IDLE_FLUSH || ctx.now() - work.last_write >= BUSY_FLUSH {
            let store = Write::Set(
                Folder::ClusterState,
                Data::ClusterState(Arc::new(work.state.clone())),
                Some(work.version),
            );
            let dequeue = work.batch.drain(..).map(|name| Write::Delete(Folder::OverseerQueue, name));
            session.write(dequeue.chain([store]).collect(), Awaiter::Overseer(ticket, None), ctx);
            (work.version, work.last_write) = (work.version.next(), ctx.now());
        }
    }
}
