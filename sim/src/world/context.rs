//! A node's way to the world.

use super::Notice;
use super::calls::{Call, Caller};
use super::history::{Arrival, Origin};
use super::kernel::{Event, Kernel, LEADER_ELECTED, MASTER_ELECTED, WRITE_ACKNOWLEDGED};
use super::network::Route;
use super::offices::{Office, Tenure};
use super::streams::Connection;
use super::trace::{Record, RecordKind, StoreEffect, Topic};
use crate::model::Node;
use crate::operation::{Key, OperationId, Outcome};
use crate::random::Random;
use crate::time::{Span, Time, WallTime};
use crate::topology::NodeId;

/// All that a node can see and do: its clocks, randomness, network, timers and trace.
pub struct Context<'a, N: Node> {
    pub(super) kernel: &'a mut Kernel<N>,
    pub(super) node: NodeId,
}

impl<N: Node> Context<'_, N> {
    #[inline]
    pub fn node(&self) -> NodeId {
        self.node
    }

    /// The monotonic clock.
    #[inline]
    pub fn now(&self) -> Time {
        self.kernel.now()
    }

    #[inline]
    pub fn wall_time(&self) -> WallTime {
        self.kernel.hosts[self.node.index()].clock.read(self.now())
    }

    /// How many times this machine has run the process before; a stand-in for a random process id.
    pub fn incarnation(&self) -> u32 {
        self.kernel.hosts[self.node.index()].incarnation
    }

    /// During [`Model::boot`](crate::Model::boot), tells a machine that is new from one that was wiped.
    pub fn is_first_boot(&self) -> bool {
        !self.kernel.hosts[self.node.index()].has_booted
    }

    #[inline]
    pub fn random(&mut self) -> &mut Random {
        &mut self.kernel.hosts[self.node.index()].node_random
    }

    /// Sends a message that has no reply. The sender never learns whether it arrived.
    #[inline]
    pub fn send(&mut self, to: NodeId, message: impl Into<N::Message>) {
        let due = self.kernel.arrival(self.node, to, Route { opener: self.node, acceptor: to });
        let event = Event::Message(self.kernel.envelope(self.node, to), message.into());
        self.kernel.queue.push(due, event);
    }

    /// Makes a call, which ends in exactly one [`Node::on_reply`]. Calls can overtake each other.
    #[inline]
    pub fn call(
        &mut self,
        to: NodeId,
        message: impl Into<N::Message>,
        timeout: Span,
        tag: impl Into<N::Tag>,
    ) {
        let (kernel, from) = (&mut *self.kernel, self.node);
        let call = Call { caller: from, callee: to, in_service: false, cause: kernel.cause, tag: tag.into() };
        let (id, lane) = kernel.calls.open(call, kernel.queue.now(), timeout);
        if let Some(lane) = lane {
            kernel.schedule(timeout, Event::Timeouts(lane));
        }
        let due = kernel.arrival(from, to, Route { opener: from, acceptor: to });
        kernel.queue.push(due, Event::Request(kernel.envelope(from, to), id, message.into()));
    }

    #[inline]
    pub fn reply(&mut self, caller: Caller, reply: impl Into<N::Reply>) {
        self.kernel.respond(self.node, caller, Ok(reply.into()));
    }

    /// Ends this node's open calls to the chosen nodes with [`CallError::Reset`](crate::CallError).
    pub fn hang_up(&mut self, is_chosen: impl Fn(NodeId) -> bool) {
        for made in self.kernel.calls.matching(|call| call.caller == self.node && is_chosen(call.callee)) {
            self.kernel.schedule(Span::ZERO, Event::HangUp(made.call, self.kernel.cause));
        }
    }

    /// Opens an ordered connection. The peer hears of it with the first message.
    pub fn connect(&mut self, to: NodeId) -> Connection {
        self.kernel.streams.open(self.node, to)
    }

    /// Messages on a connection arrive in order, and none arrives unless all before it did.
    pub fn send_on(&mut self, connection: Connection, message: impl Into<N::Message>) {
        self.kernel.write_stream(connection, Some(message.into()));
    }

    pub fn close(&mut self, connection: Connection) {
        self.kernel.write_stream(connection, None);
    }

    /// Sets a timer. It cannot be cancelled: let it carry enough to be recognised as stale.
    #[inline]
    pub fn after(&mut self, delay: Span, timer: impl Into<N::Timer>) {
        let (node, incarnation, cause) = (self.node, self.incarnation(), self.kernel.cause);
        if delay == Span::ZERO {
            self.kernel.standstill.count(self.kernel.now());
        }
        self.kernel.schedule(delay, Event::Timer { node, incarnation, cause, timer: timer.into() });
    }

    /// Sets a timer for when a disk sync begun now would finish.
    #[inline]
    pub fn after_sync(&mut self, timer: impl Into<N::Timer>) {
        let delay = self.kernel.hosts[self.node.index()].disk_random.span(self.kernel.sync_time);
        self.after(delay, timer);
    }

    /// Ends an attempt begun by [`Node::on_operation`].
    pub fn finish(&mut self, operation: OperationId, outcome: Outcome) {
        let (kernel, node) = (&mut *self.kernel, self.node);
        let entry = kernel.history.answer(operation, outcome, kernel.queue.now());
        let verb = entry.verb;
        if !outcome.succeeded() || !matches!(entry.origin, Origin::Workload(_)) {
            kernel.notices.push_back(Notice::Answered(operation));
        }
        kernel.digest.fold((operation.index() as u64) << 1 | u64::from(outcome.succeeded()));
        kernel.record(|| {
            let text = format!("{verb} {operation}: {outcome}");
            Record::new(RecordKind::Operation, Some(node), "client", text).for_operation(Some(operation))
        });
    }

    /// Announces `leader-elected` or `master-elected`.
    pub fn elected(&mut self, office: Office) -> Tenure {
        let (kernel, node) = (&mut *self.kernel, self.node);
        let (layer, moment) = match office {
            Office::Leader(_) => ("election", LEADER_ELECTED),
            Office::Master => ("discovery", MASTER_ELECTED),
        };
        kernel.announce(node, moment);
        kernel.record(|| {
            let text = match office {
                Office::Leader(shard) => format!("{moment}: {shard}"),
                Office::Master => format!("{moment}: of its site"),
            };
            Record::new(RecordKind::Moment, Some(node), layer, text).about(Topic::Elected(office))
        });
        kernel.offices.elect(kernel.hosts[node.index()].site, office, node, kernel.queue.now())
    }

    /// Announces `write-acknowledged`: this leader has completed a write that it took at `began`.
    #[inline]
    pub fn acknowledged(&mut self, tenure: Tenure, operation: OperationId, began: Time) {
        let (kernel, node) = (&mut *self.kernel, self.node);
        kernel.offices.acknowledge(tenure, began, kernel.queue.now());
        // The final probe would make `reach` true of every run.
        if kernel.history.get(operation).is_none_or(|entry| entry.origin != Origin::Probe) {
            kernel.announce(node, WRITE_ACKNOWLEDGED);
        }
        kernel.record(|| {
            let text = format!("acknowledges {operation} as leader");
            Record::new(RecordKind::Operation, Some(node), "replication", text)
                .about(Topic::Acknowledgement)
                .for_operation(Some(operation))
        });
    }

    /// This site has taken in a write that came over a link, or found that it has something newer.
    /// Each link's lag is measured by these.
    #[inline]
    pub fn arrived(&mut self, key: Key, operation: OperationId) {
        let (at, site) = (self.now(), self.kernel.hosts[self.node.index()].site);
        self.kernel.history.arrive(Arrival { at, site, key, operation });
    }

    /// This master has completed a publication of the cluster state that it started at `began`.
    pub fn published(&mut self, tenure: Tenure, began: Time) {
        self.kernel.offices.acknowledge(tenure, began, self.kernel.queue.now());
    }

    /// Announces one of [`Model::MOMENTS`](crate::Model::MOMENTS).
    pub fn announce(&mut self, layer: &'static str, moment: &'static str, detail: impl FnOnce() -> String) {
        self.kernel.announce(self.node, moment);
        self.kernel.note(RecordKind::Moment, self.node, layer, || format!("{moment}: {}", detail()));
    }

    /// Explains a decision in the trace. `text` runs only when there is one.
    #[inline]
    pub fn note(&mut self, layer: &'static str, text: impl FnOnce() -> String) {
        self.kernel.note(RecordKind::Note, self.node, layer, text);
    }

    /// Tells the trace what the store did with an operation's write, and why.
    #[inline]
    pub fn stored(&mut self, effect: StoreEffect, key: Key, operation: OperationId, reason: &'static str) {
        let node = self.node;
        if !self.is_traced() || !self.kernel.wants(RecordKind::Store(effect), Some(operation)) {
            return;
        }
        self.kernel.record(|| {
            let text = format!("{} {operation} on {key}: {reason}", format!("{effect:?}").to_lowercase());
            let record = Record::new(RecordKind::Store(effect), Some(node), "storage", text);
            Record { key: Some(key), operation: Some(operation), topic: Topic::Because(reason), ..record }
        });
    }

    /// For skipping work that only feeds the trace. It must never change what the node does.
    #[inline]
    pub fn is_traced(&self) -> bool {
        self.kernel.trace.is_some()
    }
}
