//! Everything in the world except the processes, which borrow it through their context.

use super::calls::{CallError, CallId, Caller, Calls, LaneId};
use super::clock::WallClock;
use super::fault::FaultId;
use super::history::History;
use super::network::{Network, Route};
use super::offices::Offices;
use super::runaway::Standstill;
use super::streams::{Connection, Streams};
use super::trace::{Cause, Record, RecordKind, Tracing};
use super::{Conditions, Notice, queue::EventQueue};
use crate::model::Node;
use crate::operation::{Key, OperationId};
use crate::random::{Digest, Purpose, Random};
use crate::time::{Span, SpanRange, Time};
use crate::topology::{NodeId, SiteId, Topology};
use slab::Slab;
use std::collections::VecDeque;
use std::num::NonZeroU32;

pub const WRITE_ACKNOWLEDGED: &str = "write-acknowledged";
pub const LEADER_ELECTED: &str = "leader-elected";
pub const MASTER_ELECTED: &str = "master-elected";

/// The engine's moments, then the model's.
pub(crate) fn all_moments(of_model: &'static [&'static str]) -> impl Iterator<Item = &'static str> {
    [WRITE_ACKNOWLEDGED, LEADER_ELECTED, MASTER_ELECTED].into_iter().chain(of_model.iter().copied())
}

#[derive(Clone, Copy)]
pub(super) struct Envelope {
    pub from: NodeId,
    pub to: NodeId,
    pub retries: u8,
    pub cause: Cause,
}

#[derive(Clone)]
pub(super) enum Event<N: Node> {
    Message(Envelope, N::Message),
    Request(Envelope, CallId, N::Message),
    Response(Envelope, CallId, Result<N::Reply, CallError>),
    /// A packet that was held up is sent again, if the process that sent it still runs.
    Retransmit {
        sender: NodeId,
        incarnation: u32,
        held: u32,
    },
    /// The sender's next message on an ordered connection is due.
    Stream(Connection),
    Timer {
        node: NodeId,
        incarnation: u32,
        cause: Cause,
        timer: N::Timer,
    },
    Timeouts(LaneId),
    /// The caller has closed the connection under this call.
    HangUp(CallId, Cause),
    /// A process that is shutting down may have finished.
    Exit {
        node: NodeId,
        incarnation: u32,
    },
}

/// A machine, apart from its process and disk.
#[derive(Clone)]
pub(super) struct Host {
    pub site: SiteId,
    /// How many of its processes have ended. A timer dies with the process that set it.
    pub incarnation: u32,
    pub has_booted: bool,
    pub last_halt: Time,
    pub clock: WallClock,
    pub network_random: Random,
    pub disk_random: Random,
    pub node_random: Random,
}

/// How much crossed the network.
#[derive(Clone, Copy, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Traffic {
    /// Network deliveries.
    pub messages: u64,
    /// The part of them that flows even when nothing is happening.
    pub heartbeats: u64,
}

#[derive(Clone)]
pub(super) struct Kernel<N: Node> {
    pub queue: EventQueue<Event<N>>,
    pub network: Network,
    /// Packets awaiting retransmission. Boxed in the event, they would slow every other event.
    pub held: Slab<Event<N>>,
    pub calls: Calls<N::Tag>,
    pub streams: Streams<N::Message>,
    pub hosts: Vec<Host>,
    pub sync_time: SpanRange,
    pub history: History,
    pub offices: Offices,
    pub moments: Vec<(&'static str, u64)>,
    pub awaited_moment: Option<(&'static str, Option<SiteId>)>,
    pub are_moments_reported: bool,
    pub notices: VecDeque<Notice>,
    pub standstill: Standstill,
    pub traffic: Traffic,
    pub digest: Digest,
    pub trace: Option<Vec<Record>>,
    pub tracing: Tracing,
    /// The record of the event being handled.
    pub cause: Cause,
}

impl<N: Node> Kernel<N> {
    pub fn new(
        topology: &Topology,
        conditions: &Conditions,
        moments: &'static [&'static str],
        seed: u64,
    ) -> Self {
        let mut clock_random = Random::new(seed, Purpose::Clock, 0);
        let hosts = topology.node_ids().map(|node| {
            let stream = |purpose| Random::new(seed, purpose, node.index() as u64);
            Host {
                site: topology.node(node).site,
                incarnation: 0,
                has_booted: false,
                last_halt: Time::default(),
                clock: WallClock::new(conditions.clock_offset, conditions.clock_drift_ppm, &mut clock_random),
                network_random: stream(Purpose::Network),
                disk_random: stream(Purpose::Disk),
                node_random: stream(Purpose::Node),
            }
        });
        Kernel {
            queue: EventQueue::new(),
            network: Network::new(topology, conditions.latency, conditions.tail_latency),
            held: Slab::new(),
            calls: Calls::new(),
            streams: Streams::new(),
            hosts: hosts.collect(),
            sync_time: conditions.sync_time,
            history: History::default(),
            offices: Offices::default(),
            moments: all_moments(moments).map(|name| (name, 0)).collect(),
            awaited_moment: None,
            are_moments_reported: false,
            notices: VecDeque::new(),
            standstill: Standstill::default(),
            traffic: Traffic::default(),
            digest: Digest::default(),
            trace: None,
            tracing: Tracing::default(),
            cause: None,
        }
    }

    #[inline]
    pub fn now(&self) -> Time {
        self.queue.now()
    }

    #[inline(always)]
    pub fn arrival(&mut self, from: NodeId, to: NodeId, route: Route) -> Time {
        let to_site = self.hosts[to.index()].site.index();
        let host = &mut self.hosts[from.index()];
        self.queue.now() + self.network.delay((host.site.index(), to_site), route, &mut host.network_random)
    }

    #[inline(always)]
    pub fn envelope(&self, from: NodeId, to: NodeId) -> Envelope {
        Envelope { from, to, retries: 0, cause: self.cause }
    }

    #[inline]
    pub fn respond(&mut self, from: NodeId, caller: Caller, result: Result<N::Reply, CallError>) {
        let Some(call) = self.calls.get_mut(caller.call) else { return };
        call.in_service = false;
        let due = self.arrival(from, caller.node, Route { opener: caller.node, acceptor: from });
        self.queue.push(due, Event::Response(self.envelope(from, caller.node), caller.call, result));
    }

    pub fn schedule(&mut self, delay: Span, event: Event<N>) {
        self.queue.push(self.now() + delay, event);
    }

    #[inline]
    pub fn count_delivery(&mut self, from: NodeId, heartbeat: bool) {
        self.traffic.messages += 1;
        self.traffic.heartbeats += u64::from(heartbeat);
        self.digest.fold(from.index() as u64);
    }

    pub fn announce(&mut self, node: NodeId, moment: &'static str) {
        let declared = self.moments.iter().position(|(name, _)| *name == moment);
        let index =
            declared.unwrap_or_else(|| panic!("the moment `{moment}` is missing from Model::MOMENTS"));
        self.moments[index].1 += 1;
        if self.are_moments_reported && moment != WRITE_ACKNOWLEDGED {
            self.notices.push_back(Notice::Announced(node, index));
        }
        let site = self.hosts[node.index()].site;
        if self
            .awaited_moment
            .take_if(|awaited| awaited.0 == moment && awaited.1.is_none_or(|only| only == site))
            .is_some()
        {
            self.notices.push_back(Notice::Moment(node));
        }
    }

    /// Adds a record, if the run is traced, as a consequence of the current event.
    #[inline(always)]
    pub fn record(&mut self, record: impl FnOnce() -> Record) -> Cause {
        if self.trace.is_some() { self.push_record(record()) } else { None }
    }

    /// Like [`Self::record`], and makes it the cause of whatever follows.
    #[inline(always)]
    pub fn begin(&mut self, cause: Cause, record: impl FnOnce() -> Record) {
        if self.trace.is_some() {
            self.cause = cause;
            self.cause = self.push_record(record());
        }
    }

    fn key_of(&self, operation: Option<OperationId>) -> Option<Key> {
        self.history.get(operation?).filter(|entry| entry.verb.has_key()).map(|entry| entry.key)
    }

    /// Whether the trace wants a record. Asking first saves formatting those that it does not.
    pub fn wants(&self, kind: RecordKind, operation: Option<OperationId>) -> bool {
        let Tracing::Keys(keys) = &self.tracing else { return true };
        match (self.key_of(operation), kind) {
            (Some(key), _) => keys.contains(&key),
            (None, RecordKind::Delivery | RecordKind::Timer) => operation.is_some(),
            (None, _) => true,
        }
    }

    #[cold]
    fn push_record(&mut self, record: Record) -> Cause {
        if !self.wants(record.kind, record.operation) {
            return None;
        }
        let key = record.key.or(self.key_of(record.operation));
        let record = Record { at: self.now(), cause: self.cause, key, ..record };
        let trace = self.trace.as_mut()?;
        trace.push(record);
        NonZeroU32::new(trace.len() as u32)
    }

    /// The operation and the fault that an earlier record belongs to.
    pub fn belonging(&self, cause: Cause) -> (Option<OperationId>, Option<FaultId>) {
        let record = self.trace.as_ref().zip(cause).map(|(trace, cause)| &trace[cause.get() as usize - 1]);
        record.map_or((None, None), |record| (record.operation, record.fault))
    }

    pub fn note(
        &mut self,
        kind: RecordKind,
        node: NodeId,
        layer: &'static str,
        text: impl FnOnce() -> String,
    ) {
        self.record(|| Record::new(kind, Some(node), layer, text()));
    }
}
