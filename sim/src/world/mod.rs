//! The native engine: machines on a virtual network, on virtual time.

mod calls;
mod clock;
mod context;
mod delivery;
mod engine;
mod fact_watch;
mod fault;
mod history;
#[cfg(madsim)]
mod hosted;
mod journal;
mod kernel;
mod network;
mod observe;
mod offices;
mod posture;
mod queue;
mod runaway;
mod streams;
mod trace;

pub use calls::{CallError, Caller};
pub use context::Context;
pub use engine::Engine;
pub use fault::FaultId;
pub use journal::{Journal, Loss, Position};
pub use kernel::Traffic;
pub use offices::{Office, Tenure};
pub use streams::Connection;
pub use trace::{Cause, LINK_LAYER, Record, RecordKind, STATUS_LAYER, StoreEffect};

pub(crate) use engine::{Executor, Hosting};
pub(crate) use fault::{Fault, Halt};
pub(crate) use history::{Entry, Happening, History, Order, Origin};
pub(crate) use kernel::all_moments;
pub(crate) use network::{CutMode, Effect, Routes};
pub(crate) use observe::Status;
pub(crate) use offices::Overlap;
pub(crate) use posture::{Duty, Posture, Postures};
pub(crate) use trace::{NETWORK_LAYER, Topic, Tracing};

use crate::model::{Model, Node};
use crate::operation::{Key, Operation, OperationId, Outcome, Particulars, Verb};
use crate::random::Digest;
use crate::time::{Span, SpanRange, Time};
use crate::topology::{NodeId, ShardId, SiteId, Topology};
use delivery::Input;
use fact_watch::FactWatch;
use kernel::Kernel;
use std::collections::VecDeque;
use std::sync::Arc;

/// How the network, disks and clocks behave when nothing is wrong with them.
#[derive(Clone, Debug)]
pub(crate) struct Conditions {
    pub latency: SpanRange,
    pub tail_latency: Span,
    pub sync_time: SpanRange,
    pub clock_offset: Span,
    pub clock_drift_ppm: u64,
}

/// Something that the script may be waiting for.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Notice {
    /// Any operation but a workload's successful one has been answered.
    Answered(OperationId),
    /// This node announced the awaited moment.
    Moment(NodeId),
    /// This node announced the moment at that index, and chaos is listening.
    Announced(NodeId, usize),
    /// This node's facts may have changed.
    Changed(NodeId),
}

#[derive(Clone)]
enum Machine<N: Node> {
    Running(N),
    Paused {
        process: N,
        held: VecDeque<(Cause, Input<N>)>,
        by: FaultId,
    },
    /// Shutting down. It still handles events, but counts as down.
    Stopping {
        process: N,
        by: FaultId,
        is_wanted_back: bool,
    },
    Down {
        disk: Option<N::Disk>,
        by: Option<FaultId>,
    },
    Destroyed,
}

impl<N: Node> Machine<N> {
    /// Whether it accepts connections. The kernel of a paused machine still does.
    #[inline]
    fn is_up(&self) -> bool {
        matches!(self, Machine::Running(_) | Machine::Paused { .. } | Machine::Stopping { .. })
    }

    /// The fault whose end would set it running.
    fn fault(&self) -> Option<FaultId> {
        match *self {
            Machine::Paused { by, .. } | Machine::Stopping { by, .. } => Some(by),
            Machine::Down { by, .. } => by,
            Machine::Running(_) | Machine::Destroyed => None,
        }
    }

    #[cold]
    fn hold(&mut self, cause: Cause, input: Input<N>) {
        if let Machine::Paused { held, .. } = self {
            held.push_back((cause, input));
        }
    }
}

/// One run's machines and everything between them. A clone carries on exactly as the original.
pub struct World<M: Model> {
    model: Arc<M>,
    topology: Arc<Topology>,
    machines: Vec<Machine<M::Node>>,
    kernel: Kernel<M::Node>,
    injected: fault::Injected,
    is_watched: bool,
    /// Watched or traced; one flag keeps the event loop to one test.
    is_observed: bool,
    fact_watch: FactWatch,
    postures: Postures,
}

// Derived, it would demand `M: Clone`.
impl<M: Model> Clone for World<M> {
    fn clone(&self) -> Self {
        World {
            model: self.model.clone(),
            topology: self.topology.clone(),
            machines: self.machines.clone(),
            kernel: self.kernel.clone(),
            injected: self.injected.clone(),
            fact_watch: self.fact_watch.clone(),
            postures: self.postures.clone(),
            ..*self
        }
    }
}

impl<M: Model> World<M> {
    /// Every node begins down, with no disk.
    pub(crate) fn new(model: Arc<M>, topology: Arc<Topology>, conditions: &Conditions, seed: u64) -> Self {
        World {
            machines: topology.node_ids().map(|_| Machine::Down { disk: None, by: None }).collect(),
            kernel: Kernel::new(&topology, conditions, M::MOMENTS, seed),
            model,
            topology,
            injected: fault::Injected::default(),
            is_watched: false,
            is_observed: false,
            fact_watch: FactWatch::default(),
            postures: Postures::new(),
        }
    }

    pub(crate) fn enable_trace(&mut self, tracing: Tracing) {
        self.fact_watch = FactWatch::new(M::FACTS, self.machines.len());
        self.kernel.tracing = tracing;
        self.postures = vec![Vec::new(); self.machines.len()];
        self.kernel.trace = Some(Vec::new());
        self.is_observed = true;
    }

    pub(crate) fn is_traced(&self) -> bool {
        self.kernel.trace.is_some()
    }

    pub(crate) fn into_trace(self) -> (Vec<Record>, Postures, History) {
        (self.kernel.trace.unwrap_or_default(), self.postures, self.kernel.history)
    }

    /// Records something that the script did, as the cause of whatever follows.
    pub(crate) fn narrate(&mut self, text: impl FnOnce() -> String) {
        self.kernel.begin(None, || Record::new(RecordKind::Script, None, "script", text()));
    }

    pub fn topology(&self) -> &Arc<Topology> {
        &self.topology
    }

    pub fn now(&self) -> Time {
        self.kernel.now()
    }

    pub fn traffic(&self) -> Traffic {
        self.kernel.traffic
    }

    pub fn digest(&self) -> Digest {
        self.kernel.digest
    }

    pub(crate) fn history(&self) -> &History {
        &self.kernel.history
    }

    pub(crate) fn overlaps(&self) -> &[Overlap] {
        &self.kernel.offices.overlaps
    }

    pub(crate) fn leader_elections(&self) -> Vec<(SiteId, ShardId, Time)> {
        self.kernel.offices.leader_elections()
    }

    /// How often each moment has been announced since the last call.
    pub(crate) fn take_moments(&mut self) -> Vec<(&'static str, u64)> {
        self.kernel.moments.iter_mut().map(|(name, count)| (*name, std::mem::take(count))).collect()
    }

    /// The next announcement of the moment, in the site if one is given, yields a [`Notice::Moment`].
    pub(crate) fn await_moment(&mut self, moment: Option<(&'static str, Option<SiteId>)>) {
        self.kernel.awaited_moment = moment;
    }

    /// While on, every moment but `write-acknowledged` yields a [`Notice::Announced`].
    pub(crate) fn report_moments(&mut self, is_on: bool) {
        self.kernel.are_moments_reported = is_on;
    }

    /// Enters an operation in the history. [`Self::attempt`] carries it out.
    pub(crate) fn invoke(
        &mut self,
        site: SiteId,
        origin: Origin,
        verb: Verb,
        key: Key,
        particulars: Particulars,
    ) -> OperationId {
        let id = self.kernel.history.invoke(site, origin, verb, key, self.kernel.queue.now());
        if particulars.is_local {
            self.kernel.history.keep_local(id);
        }
        id
    }

    /// Ends an operation that another one carried out on its behalf.
    pub(crate) fn answer(&mut self, id: OperationId, outcome: Outcome) {
        self.kernel.history.answer(id, outcome, self.kernel.queue.now());
    }

    pub(crate) fn retry(&mut self, id: OperationId) {
        self.kernel.history.retry(id);
    }

    pub(crate) fn attempt(
        &mut self,
        id: OperationId,
        client: NodeId,
        via: Option<NodeId>,
        timeout: Span,
        particulars: Particulars,
    ) {
        let Entry { verb, key, origin, .. } = self.kernel.history[id];
        let cause = self.kernel.cause.filter(|_| origin == Origin::Script);
        self.deliver(client, cause, Input::Operation(Operation { id, verb, key, via, timeout, particulars }));
    }
}
